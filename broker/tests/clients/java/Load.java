import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Writes 0, 1, 2, ... to a topic's partitions in turn and reads them back. It keeps printing how
 * many it has sent, and the lowest that is not yet both acknowledged and read. It fails if a send
 * does, or if a number is not at its offset.
 *
 * <p>Arguments: topic, partitions, records per round, client settings.
 */
public final class Load {
    private static final Duration ROUND = Duration.ofMillis(10);

    public static void main(String[] args) throws Exception {
        String topic = args[0];
        int partitions = Integer.parseInt(args[1]);
        int perRound = Integer.parseInt(args[2]);
        var producer = new KafkaProducer<>(Programs.settings(args, 3), new StringSerializer(), new StringSerializer());
        var settings = Programs.settings(args, 3);
        settings.put("auto.offset.reset", "none");
        settings.put("max.poll.records", "100000");
        var stop = Programs.endOfInput();
        var unacknowledged = new ConcurrentSkipListSet<Long>();
        var unread = new ConcurrentSkipListSet<Long>();
        var failure = new AtomicReference<Exception>();

        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.assign(IntStream.range(0, partitions).mapToObj(index -> new TopicPartition(topic, index)).toList());
            consumer.assignment().forEach(partition -> consumer.seek(partition, 0));
            long sent = 0;
            while (!stop.isDone() || !unread.isEmpty() || !unacknowledged.isEmpty()) {
                for (int count = 0; count < perRound && !stop.isDone(); count++) {
                    long number = sent++;
                    unacknowledged.add(number);
                    unread.add(number);
                    var record = new ProducerRecord<String, String>(topic, (int) (number % partitions), null, "" + number);
                    producer.send(record, (stored, error) -> {
                        // The broker need not tell the offset of a batch that was sent twice.
                        if (error == null && stored.hasOffset() && stored.offset() != number / partitions) {
                            error = new IllegalStateException(number + " was stored at " + stored);
                        }
                        failure.compareAndSet(null, error);
                        unacknowledged.remove(number);
                    });
                }
                Thread.sleep(ROUND.toMillis());
                for (var record : consumer.poll(Duration.ZERO)) {
                    long number = Long.parseLong(record.value());
                    if (number != record.offset() * partitions + record.partition() || !unread.remove(number)) {
                        throw new IllegalStateException("out of place: " + record);
                    }
                }
                if (failure.get() != null) {
                    throw failure.get();
                }
                System.out.println(sent + " " + Math.min(lowest(unacknowledged, sent), lowest(unread, sent)));
            }
        } finally {
            producer.close(Duration.ZERO);
        }
        if (failure.get() != null) {
            throw failure.get();
        }
    }

    private static long lowest(ConcurrentSkipListSet<Long> numbers, long otherwise) {
        return Objects.requireNonNullElse(numbers.ceiling(0L), otherwise);
    }
}
