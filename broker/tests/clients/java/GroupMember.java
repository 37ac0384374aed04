import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Collection;
import java.util.List;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * A group member that prints what it gains, gives up, loses and reads.
 *
 * <p>Arguments: a topic, or a regular expression that starts with ^; client settings.
 */
public final class GroupMember implements ConsumerRebalanceListener {
    public static void main(String[] args) {
        var stop = Programs.endOfInput();
        var text = new StringDeserializer();
        try (var consumer = new KafkaConsumer<>(Programs.settings(args, 1), text, text)) {
            if (args[0].startsWith("^")) {
                consumer.subscribe(new SubscriptionPattern(args[0]), new GroupMember());
            } else {
                consumer.subscribe(List.of(args[0]), new GroupMember());
            }
            while (!stop.isDone()) {
                consumer.poll(Duration.ofMillis(50)).forEach(record -> report("reads", record.value()));
            }
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        partitions.forEach(partition -> report("gains", partition));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        partitions.forEach(partition -> report("yields", partition));
    }

    @Override
    public void onPartitionsLost(Collection<TopicPartition> partitions) {
        partitions.forEach(partition -> report("loses", partition));
    }

    private static void report(String verb, Object what) {
        System.out.println(ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now()) + " " + verb + " " + what);
    }
}
