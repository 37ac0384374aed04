import java.time.Duration;
import java.util.List;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Reads the start of a topic's partition 0, and prints how many bytes each broker sent.
 *
 * <p>Arguments: topic, records, client settings.
 */
public final class BytesByBroker {
    public static void main(String[] args) {
        var stop = Programs.endOfInput();
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(Programs.settings(args, 2), bytes, bytes)) {
            var partition = new TopicPartition(args[0], 0);
            consumer.assign(List.of(partition));
            consumer.seek(partition, 0);
            for (int left = Integer.parseInt(args[1]); left > 0 && !stop.isDone(); ) {
                left -= consumer.poll(Duration.ofMillis(50)).count();
            }
            consumer.metrics().forEach((metric, value) -> {
                if (metric.name().equals("incoming-byte-total") && metric.tags().containsKey("node-id")) {
                    System.out.println(metric.tags().get("node-id") + " " + value.metricValue());
                }
            });
        }
    }
}
