import java.time.Duration;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.RestartStrategyOptions;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.runtime.util.EnvironmentInformation;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetResetStrategy;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Flink in the matrix: a copy with an exactly-once sink, whose task fails once on the way. */
public final class FlinkJob {
    /** A local cluster runs its tasks in this process. */
    private static final AtomicInteger UNTIL_FAILURE = new AtomicInteger();

    public static void main(String[] args) throws Exception {
        Request.serve(request -> switch (request.get("verb")) {
            case "version" -> List.of(EnvironmentInformation.getVersion());
            case "copy" -> copy(request);
            default -> throw new IllegalArgumentException(request.get("verb"));
        });
    }

    /** Partition, key and value. */
    private static final class AsTuple implements KafkaRecordDeserializationSchema<Tuple3<Integer, byte[], byte[]>> {
        private static final long serialVersionUID = 1;

        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> it, Collector<Tuple3<Integer, byte[], byte[]>> out) {
            out.collect(Tuple3.of(it.partition(), it.key(), it.value()));
        }

        @Override
        public TypeInformation<Tuple3<Integer, byte[], byte[]>> getProducedType() {
            return Types.TUPLE(Types.INT, Types.PRIMITIVE_ARRAY(Types.BYTE), Types.PRIMITIVE_ARRAY(Types.BYTE));
        }
    }

    // The connector takes this deprecated type of Kafka's, and no other.
    @SuppressWarnings("deprecation")
    private static List<String> copy(Request request) throws Exception {
        String target = request.get("target");
        var source = KafkaSource.<Tuple3<Integer, byte[], byte[]>>builder()
                .setBootstrapServers(request.get("server"))
                .setTopics(request.get("topic"))
                .setGroupId(request.get("group"))
                .setProperty("isolation.level", request.get("isolation"))
                .setStartingOffsets(OffsetsInitializer.committedOffsets(OffsetResetStrategy.EARLIEST))
                .setBounded(OffsetsInitializer.latest())
                .setDeserializer(new AsTuple())
                .build();
        var sink = KafkaSink.<Tuple3<Integer, byte[], byte[]>>builder()
                .setBootstrapServers(request.get("server"))
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(request.get("transaction"))
                // Flink's default of an hour is more than a broker allows by default.
                .setProperty("transaction.timeout.ms", "600000")
                .setRecordSerializer((it, context, time) -> new ProducerRecord<>(target, it.f0, it.f1, it.f2))
                .build();

        var settings = new Configuration();
        settings.set(RestartStrategyOptions.RESTART_STRATEGY, "fixed-delay");
        settings.set(RestartStrategyOptions.RESTART_STRATEGY_FIXED_DELAY_ATTEMPTS, 1);
        settings.set(RestartStrategyOptions.RESTART_STRATEGY_FIXED_DELAY_DELAY, Duration.ZERO);
        settings.setString("rest.bind-address", "127.0.0.1");
        settings.setString("jobmanager.bind-host", "127.0.0.1");
        var environment = StreamExecutionEnvironment.createLocalEnvironment(1, settings);
        environment.getConfig().enableObjectReuse();
        environment.enableCheckpointing(1000);
        UNTIL_FAILURE.set(request.number("count"));
        environment.fromSource(source, WatermarkStrategy.noWatermarks(), "source")
                .filter(it -> failAtTheLastRecord())
                .sinkTo(sink);
        environment.execute();
        return List.of();
    }

    private static boolean failAtTheLastRecord() throws InterruptedException {
        if (UNTIL_FAILURE.decrementAndGet() == 0) {
            // Lets the sink send the records before it, so that there is something to abort.
            Thread.sleep(500);
            throw new IllegalStateException("the planned failure");
        }
        return true;
    }
}
