import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Writes each settings file's name to a topic with those settings, and goes on doing so until the
 * producer has renewed its sessions often enough. Prints the name with "ok" or the failure's class.
 *
 * <p>Arguments: topic, renewals, files of client settings.
 */
public final class Logins {
    private static final String ALLOWED_URLS = "org.apache.kafka.sasl.oauthbearer.allowed.urls";

    public static void main(String[] args) throws Exception {
        for (int index = 2; index < args.length; index++) {
            var file = Path.of(args[index]);
            var settings = new Properties();
            try (var reader = Files.newBufferedReader(file)) {
                settings.load(reader);
            }
            allow(settings.getProperty("sasl.oauthbearer.token.endpoint.url"));
            String name = file.getFileName().toString();
            try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                do {
                    producer.send(new ProducerRecord<>(args[0], name)).get();
                    Thread.sleep(20);
                } while (renewals(producer) < Integer.parseInt(args[1]));
                System.out.println(name + " ok");
            } catch (ExecutionException error) {
                System.out.println(name + " " + error.getCause().getClass().getSimpleName());
            }
        }
    }

    private static synchronized void allow(String url) {
        if (url != null) {
            System.setProperty(ALLOWED_URLS, url + "," + System.getProperty(ALLOWED_URLS, url));
        }
    }

    private static double renewals(KafkaProducer<String, String> producer) {
        return producer.metrics().values().stream()
                .filter(metric -> metric.metricName().name().equals("successful-reauthentication-total"))
                .mapToDouble(metric -> (Double) metric.metricValue())
                .sum();
    }
}
