import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.StringJoiner;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.TopicDescription;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Kafka's own client in the matrix. It compiles against every release from 2.8 on. */
public final class JavaClient {
    private static final String SETTING = "retention.ms";
    private static final Map<String, String> SETTING_OF_FIELD = Map.of(
            "server", "bootstrap.servers",
            "codec", "compression.type",
            "transaction", "transactional.id",
            "group", "group.id",
            "protocol", "group.protocol",
            "isolation", "isolation.level",
            "mechanism", "sasl.mechanism",
            "authority", "ssl.truststore.location");

    private record Outgoing(int partition, String key, String value) {}

    public static void main(String[] args) throws Exception {
        Request.serve(request -> switch (request.get("verb")) {
            case "version" -> List.of(version());
            case "produce" -> produce(request);
            case "consume" -> consume(request);
            case "copy" -> copy(request);
            default -> administer(request);
        });
    }

    private static String version() throws Exception {
        var build = new Properties();
        try (var stream = Admin.class.getResourceAsStream("/kafka/kafka-version.properties")) {
            build.load(stream);
        }
        return build.getProperty("version");
    }

    private static Properties settings(Request request) {
        var settings = new Properties();
        request.fields().forEach((field, value) -> {
            if (SETTING_OF_FIELD.containsKey(field)) {
                settings.put(SETTING_OF_FIELD.get(field), value);
            }
        });
        if (request.get("mechanism") != null) {
            String module = request.get("mechanism").equals("PLAIN") ? "plain.Plain" : "scram.Scram";
            settings.put("security.protocol", "SASL_SSL");
            settings.put("ssl.truststore.type", "PEM");
            settings.put(
                    "sasl.jaas.config",
                    "org.apache.kafka.common.security.%sLoginModule required username=\"%s\" password=\"%s\";"
                            .formatted(module, request.get("user"), request.get("password")));
        }
        return settings;
    }

    private static KafkaProducer<String, String> producer(Request request) {
        var settings = settings(request);
        // The default from 3.0 on.
        settings.put("enable.idempotence", "true");
        var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        if (request.get("transaction") != null) {
            producer.initTransactions();
        }
        return producer;
    }

    private static KafkaConsumer<String, String> consumer(Request request) {
        var settings = settings(request);
        settings.put("auto.offset.reset", "earliest");
        settings.put("enable.auto.commit", "false");
        settings.put("fetch.max.wait.ms", "100");
        var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(request.get("topic")));
        return consumer;
    }

    private static void send(KafkaProducer<String, String> producer, String topic, List<Outgoing> records)
            throws Exception {
        var pending = new ArrayList<Future<?>>();
        for (var it : records) {
            var record = new ProducerRecord<>(topic, it.partition(), it.key(), it.value());
            record.headers().add("topic", topic.getBytes(UTF_8));
            pending.add(producer.send(record));
        }
        for (var outcome : pending) {
            outcome.get();
        }
    }

    private static List<String> produce(Request request) throws Exception {
        try (var producer = producer(request)) {
            for (String run : request.get("runs").split(";")) {
                var items = List.of(run.split(","));
                String ending = items.get(0);
                if (!ending.isEmpty()) {
                    producer.beginTransaction();
                }
                send(producer, request.get("topic"), items.stream().skip(1).map(JavaClient::parse).toList());
                if (ending.equals("commit")) {
                    producer.commitTransaction();
                } else if (ending.equals("abort")) {
                    producer.abortTransaction();
                }
            }
        }
        return List.of();
    }

    private static Outgoing parse(String item) {
        String[] parts = item.split(":");
        return new Outgoing(Integer.parseInt(parts[0]), parts[1], parts[2].equals("NULL") ? null : parts[2]);
    }

    private static List<ConsumerRecord<String, String>> read(KafkaConsumer<String, String> consumer, int count) {
        var records = new ArrayList<ConsumerRecord<String, String>>();
        while (records.size() < count) {
            consumer.poll(Duration.ofMillis(100)).forEach(records::add);
        }
        return records;
    }

    private static List<String> consume(Request request) {
        try (var consumer = consumer(request)) {
            var records = read(consumer, request.number("count"));
            consumer.commitSync();
            return records.stream().map(JavaClient::show).toList();
        }
    }

    private static String show(ConsumerRecord<String, String> it) {
        var headers = new StringJoiner(",");
        it.headers().forEach(header -> headers.add(header.key() + "=" + new String(header.value(), UTF_8)));
        String value = it.value() == null ? "NULL" : it.value();
        return "%d:%d:%d:%s:%s:%s".formatted(it.partition(), it.offset(), it.timestamp(), headers, it.key(), value);
    }

    private static List<String> copy(Request request) throws Exception {
        try (var consumer = consumer(request);
                var producer = producer(request)) {
            var records = new ArrayList<Outgoing>();
            var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
            for (var it : read(consumer, request.number("count"))) {
                records.add(new Outgoing(it.partition(), it.key(), it.value()));
                offsets.put(new TopicPartition(it.topic(), it.partition()), new OffsetAndMetadata(it.offset() + 1));
            }
            producer.beginTransaction();
            send(producer, request.get("target"), records);
            producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
            producer.commitTransaction();
        }
        return List.of();
    }

    private static List<String> administer(Request request) throws Exception {
        try (var admin = Admin.create(settings(request))) {
            if (request.get("verb").equals("list")) {
                return List.copyOf(admin.listTopics().names().get());
            }
            String topic = request.get("topic");
            var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
            switch (request.get("verb")) {
                case "create" -> {
                    var wanted = new NewTopic(topic, request.number("partitions"), (short) 1);
                    admin.createTopics(List.of(wanted.configs(Map.of(SETTING, request.get("retention"))))).all().get();
                }
                case "grow" -> {
                    var wanted = NewPartitions.increaseTo(request.number("partitions"));
                    admin.createPartitions(Map.of(topic, wanted)).all().get();
                }
                case "configure" -> {
                    var entry = new ConfigEntry(SETTING, request.get("retention"));
                    var change = new AlterConfigOp(entry, AlterConfigOp.OpType.SET);
                    admin.incrementalAlterConfigs(Map.of(resource, List.of(change))).all().get();
                }
                case "delete" -> admin.deleteTopics(List.of(topic)).all().get();
                case "describe" -> {
                    var settings = admin.describeConfigs(List.of(resource)).all().get().get(resource);
                    return List.of("" + describe(admin, topic).partitions().size(), settings.get(SETTING).value());
                }
                default -> throw new IllegalArgumentException(request.get("verb"));
            }
            return List.of();
        }
    }

    /** No accessor of this result is in both 2.8 and 4.0. */
    private static TopicDescription describe(Admin admin, String topic) throws Exception {
        var result = admin.describeTopics(List.of(topic));
        String accessor = version().startsWith("2.") ? "all" : "allTopicNames";
        var topics = (Future<?>) result.getClass().getMethod(accessor).invoke(result);
        return (TopicDescription) ((Map<?, ?>) topics.get()).get(topic);
    }
}
