import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Materialized;

/**
 * A Kafka Streams application that counts numbers by their last digit and writes every new count.
 * It prints "working" for each of them.
 *
 * <p>Arguments: input topic, output topic, settings.
 */
public final class DigitCount {
    public static void main(String[] args) {
        var builder = new StreamsBuilder();
        builder.<String, String>stream(args[0])
                .groupBy((key, number) -> number.substring(number.length() - 1))
                .count(Materialized.as("counts"))
                .toStream()
                .peek((digit, count) -> System.out.println("working"))
                .mapValues(count -> count.toString())
                .to(args[1]);

        var settings = Programs.settings(args, 2);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        settings.put("statestore.cache.max.bytes", 0);
        var streams = new KafkaStreams(builder.build(), new StreamsConfig(settings));
        streams.setStateListener((state, previous) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
    }
}
