import java.io.IOException;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.stream.IntStream;
import java.util.zip.CRC32C;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetOutOfRangeException;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * The writers and readers of the fault campaign. Each writes a history of its own. They stop when
 * standard input ends, and then one more reader reads everything.
 *
 * <p>Arguments: bootstrap servers, topic, partitions, the folder for the histories, seed.
 */
public final class Clients {
    private static String servers;
    private static List<TopicPartition> partitions;
    private static Path folder;
    private static long seed;
    /** For each partition, an offset that the log is known to have reached. */
    private static AtomicLongArray reached;
    private static volatile boolean stopping;

    public static void main(String[] args) throws Exception {
        servers = args[0];
        partitions = IntStream.range(0, Integer.parseInt(args[2])).mapToObj(it -> new TopicPartition(args[1], it)).toList();
        folder = Path.of(args[3]);
        seed = Long.parseLong(args[4]);
        reached = new AtomicLongArray(partitions.size());
        var threads = List.of(
                start("idempotent1", client -> new Writer(client, "none").writePlainly()),
                start("idempotent2", client -> new Writer(client, "lz4").writePlainly()),
                start("transactional1", client -> new Writer(client, "none").transact()),
                start("transactional2", client -> new Writer(client, "none").transact()),
                start("transactional3", client -> new Writer(client, "lz4").transact()),
                start("tail", client -> new Reader(client, "").tail()),
                start("follower-tail", client -> new Reader(client, "2").tail()),
                start("rereader", client -> new Reader(client, "").reread()));
        System.in.readAllBytes();
        stopping = true;
        for (var thread : threads) {
            thread.join();
        }
        start("final", client -> new Reader(client, "").readAll()).join();
    }

    private interface Role {
        void play(Client client) throws InterruptedException;
    }

    private record Client(String name, PrintWriter history, Random random) {
        void note(String line) {
            history.println(line);
        }

        void remark(Exception error) {
            note(("# " + error + (error.getCause() == null ? "" : ": " + error.getCause())).replace('\n', ' '));
        }

        boolean oneIn(int count) {
            return random.nextInt(count) == 0;
        }

        Map<String, Object> settings() {
            return new HashMap<>(Map.of(
                    "bootstrap.servers", servers,
                    "client.id", name,
                    "request.timeout.ms", 3000,
                    "socket.connection.setup.timeout.ms", 1000,
                    "socket.connection.setup.timeout.max.ms", 2000,
                    "metadata.max.age.ms", 5000,
                    "enable.metrics.push", false));
        }
    }

    private static Thread start(String name, Role role) {
        var thread = new Thread(() -> {
            try (var history = new PrintWriter(Files.newBufferedWriter(folder.resolve(name)))) {
                role.play(new Client(name, history, new Random(seed ^ name.hashCode())));
                if (history.checkError()) {
                    throw new IOException("cannot write the history of " + name);
                }
            } catch (IOException | InterruptedException | RuntimeException error) {
                error.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        });
        thread.start();
        return thread;
    }

    /** A value's first word, and a checksum of all of it. */
    private static String nameOf(String value) {
        var checksum = new CRC32C();
        checksum.update(value.getBytes(StandardCharsets.UTF_8));
        return value.substring(0, Math.max(0, value.indexOf(' '))) + "/" + Long.toHexString(checksum.getValue());
    }

    private static final class Writer {
        private final Client client;
        private final Map<String, Object> settings;
        private KafkaProducer<String, String> producer;
        private long sent;

        Writer(Client client, String codec) {
            this.client = client;
            settings = client.settings();
            settings.putAll(Map.of("compression.type", codec, "max.block.ms", 8000, "delivery.timeout.ms", 15_000));
        }

        void writePlainly() throws InterruptedException {
            // When a batch runs out of time, the client may write those behind it again in a new epoch.
            settings.put("delivery.timeout.ms", Integer.MAX_VALUE);
            while (!stopping) {
                restart();
                while (!stopping && !client.oneIn(1000)) {
                    sendSome();
                    Thread.sleep(80);
                }
                producer.close(Duration.ZERO);
            }
        }

        void transact() throws InterruptedException {
            settings.put("transaction.timeout.ms", 10_000);
            for (int id = 0; !stopping; ) {
                settings.put("transactional.id", client.name() + "-" + id);
                restart();
                try {
                    producer.initTransactions();
                    while (!stopping && transactOnce()) {
                        Thread.sleep(200);
                    }
                } catch (KafkaException | IllegalStateException error) {
                    client.remark(error);
                    Thread.sleep(200);
                }
                producer.close(Duration.ZERO);
                // An open transaction is mostly aborted by the next producer, and else times out.
                id += client.oneIn(5) ? 1 : 0;
            }
        }

        /** Returns false if it has left the transaction open on purpose. */
        private boolean transactOnce() throws InterruptedException {
            producer.beginTransaction();
            client.note("begin");
            try {
                for (int count = 1 + client.random().nextInt(4); count > 0; count--) {
                    sendSome();
                }
                if (client.oneIn(2)) {
                    // Readers get a chance to see what they must not.
                    producer.flush();
                    Thread.sleep(client.random().nextInt(100));
                    sendSome();
                }
                if (client.oneIn(300)) {
                    return false;
                }
                if (!client.oneIn(4)) {
                    client.note("commit");
                    producer.commitTransaction();
                    client.note("committed");
                    return true;
                }
            } catch (TimeoutException error) {
                throw error;
            } catch (KafkaException error) {
                client.remark(error);
            }
            producer.abortTransaction();
            client.note("aborted");
            return true;
        }

        private void restart() {
            client.note("restart");
            producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        }

        /** Sends a few values to one partition. A large one takes another way through the broker. */
        private void sendSome() {
            var to = partitions.get(client.random().nextInt(partitions.size()));
            for (int count = 1 + client.random().nextInt(6); count > 0; count--) {
                int words = client.oneIn(3000) ? 4500 : client.oneIn(400) ? 600 : 2;
                String padding = Long.toHexString(client.random().nextLong()).repeat(words);
                String value = client.name() + "-" + sent++ + " " + padding;
                String name = nameOf(value);
                client.note("send " + to.partition() + " " + name);
                producer.send(new ProducerRecord<>(to.topic(), to.partition(), null, value), (stored, error) -> {
                    if (error == null) {
                        client.note("ack " + name + " " + stored.offset());
                    } else {
                        client.remark(error);
                    }
                });
            }
        }
    }

    private static final class Reader {
        private final Client client;
        private final KafkaConsumer<String, String> consumer;
        private final long[] positions = new long[partitions.size()];

        Reader(Client client, String rack) {
            this.client = client;
            var settings = client.settings();
            settings.putAll(Map.of(
                    "isolation.level", "read_committed",
                    "auto.offset.reset", "none",
                    "client.rack", rack,
                    "max.poll.records", 5000,
                    "max.partition.fetch.bytes", 32_768));
            consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
            assign(partitions);
        }

        void tail() throws InterruptedException {
            while (!stopping) {
                poll();
                Thread.sleep(50);
            }
        }

        /** Reads short stretches of the past, which may by now come from a rebuilt replica. */
        void reread() throws InterruptedException {
            while (!stopping) {
                var partition = partitions.get(client.random().nextInt(partitions.size()));
                int index = partition.partition();
                positions[index] = client.random().nextLong(reached.get(index) + 1);
                client.note("seek " + index + " " + positions[index]);
                assign(List.of(partition));
                poll();
                Thread.sleep(1000);
            }
        }

        /** Ends only once no transaction is open below the high watermarks. */
        void readAll() throws InterruptedException {
            var ends = highWatermarks();
            var unfinished = new ArrayList<>(partitions);
            while (!unfinished.isEmpty()) {
                poll();
                try {
                    unfinished.removeIf(it -> consumer.position(it) >= ends.get(it));
                } catch (TimeoutException error) {
                    client.remark(error);
                }
            }
            partitions.forEach(it -> client.note("end " + it.partition()));
        }

        private Map<TopicPartition, Long> highWatermarks() {
            while (true) {
                try (var uncommitted = new KafkaConsumer<>(client.settings(), new StringDeserializer(), new StringDeserializer())) {
                    return uncommitted.endOffsets(partitions);
                } catch (TimeoutException error) {
                    client.remark(error);
                }
            }
        }

        private void assign(List<TopicPartition> assigned) {
            consumer.assign(assigned);
            assigned.forEach(it -> consumer.seek(it, positions[it.partition()]));
        }

        private void poll() throws InterruptedException {
            try {
                for (var record : consumer.poll(Duration.ofMillis(500))) {
                    int index = record.partition();
                    client.note("read " + index + " " + record.offset() + " " + nameOf(String.valueOf(record.value())));
                    positions[index] = record.offset() + 1;
                    reached.accumulateAndGet(index, record.offset(), Math::max);
                }
                return;
            } catch (OffsetOutOfRangeException error) {
                error.offsetOutOfRangePartitions().forEach((it, offset) -> client.note("out-of-range " + it.partition() + " " + offset));
            } catch (KafkaException error) {
                // Such as a batch that fails its checksum, which is tried again until it is repaired.
                client.remark(error);
            }
            assign(List.copyOf(consumer.assignment()));
            Thread.sleep(500);
        }
    }
}
