import java.util.List;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;

/** Spark in the matrix: a Structured Streaming copy, which goes on from its checkpoint folder. */
public final class SparkJob {
    public static void main(String[] args) throws Exception {
        var spark = SparkSession.builder()
                .master("local[1]")
                .config("spark.ui.enabled", false)
                .config("spark.driver.host", "127.0.0.1")
                .config("spark.driver.bindAddress", "127.0.0.1")
                .getOrCreate();
        Request.serve(request -> switch (request.get("verb")) {
            case "version" -> List.of(spark.version());
            case "copy" -> copy(spark, request);
            default -> throw new IllegalArgumentException(request.get("verb"));
        });
    }

    private static List<String> copy(SparkSession spark, Request request) throws Exception {
        spark.readStream()
                .format("kafka")
                .option("kafka.bootstrap.servers", request.get("server"))
                .option("kafka.isolation.level", request.get("isolation"))
                .option("subscribe", request.get("topic"))
                .option("startingOffsets", "earliest")
                .load()
                .select("partition", "key", "value")
                .writeStream()
                .format("kafka")
                .option("kafka.bootstrap.servers", request.get("server"))
                .option("topic", request.get("target"))
                .option("checkpointLocation", request.get("folder"))
                .trigger(Trigger.AvailableNow())
                .start()
                .awaitTermination();
        return List.of();
    }
}
