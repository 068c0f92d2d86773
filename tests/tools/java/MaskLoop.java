import com.sun.management.OperatingSystemMXBean;
import io.confluent.connect.avro.AvroConverter;
import io.confluent.kafka.schemaregistry.client.CachedSchemaRegistryClient;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.transforms.MaskField;

/**
 * Masks two columns from topic to topic, with Confluent's AvroConverter and Kafka Connect's MaskField. It goes through
 * the input twice, and prints the records and the CPU seconds of the second pass, when the JVM is warm.
 *
 * <p>It is given every advantage: keys are passed on as bytes, and it uses no transactions and commits no offsets.
 * It compresses as orefine does by default.
 *
 * <p>usage: MaskLoop BROKERS REGISTRY INPUT OUTPUT COLUMN,COLUMN
 */
public class MaskLoop {
    static final AvroConverter CONVERTER = new AvroConverter();
    static final MaskField<SinkRecord> MASK = new MaskField.Value<>();

    public static void main(String[] arguments) throws Exception {
        String input = arguments[2];
        CONVERTER.configure(Map.of("schema.registry.url", arguments[1]), false);
        MASK.configure(Map.of("fields", List.of(arguments[4].split(",")), "replacement", "***"));
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", arguments[0]));
        settings.putAll(Map.of("isolation.level", "read_committed", "max.poll.records", 5000, "linger.ms", 100, "batch.size", 500_000));
        settings.put("compression.type", "lz4");
        var system = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
                var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            var partitions = consumer.partitionsFor(input).stream().map(it -> new TopicPartition(input, it.partition())).toList();
            consumer.assign(partitions);
            var ends = consumer.endOffsets(partitions);
            long records = 0;
            long began = 0;
            for (int pass = 0; pass < 2; pass++) {
                consumer.seekToBeginning(partitions);
                records = 0;
                began = system.getProcessCpuTime();
                while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
                    for (var raw : consumer.poll(Duration.ofMillis(100))) {
                        if (pass == 0 && records == 0) {
                            registerUnderTheTopic(arguments[1], raw);
                        }
                        var value = masked(raw, arguments[3]);
                        producer.send(new ProducerRecord<>(arguments[3], null, raw.timestamp(), raw.key(), value, raw.headers()));
                        records++;
                    }
                }
                producer.flush();
            }
            System.out.println(records + " " + (system.getProcessCpuTime() - began) / 1e9);
        }
    }

    /** The converter looks a schema up under its topic's subject, where the benchmark's producer does not put it. */
    static void registerUnderTheTopic(String url, ConsumerRecord<byte[], byte[]> raw) throws Exception {
        var registry = new CachedSchemaRegistryClient(url, 10);
        registry.register(raw.topic() + "-value", registry.getSchemaById(ByteBuffer.wrap(raw.value()).getInt(1)));
    }

    /** MaskField looks only at the top level of a record, so each image is given to it by itself. */
    static byte[] masked(ConsumerRecord<byte[], byte[]> raw, String output) {
        var change = (Struct) CONVERTER.toConnectData(raw.topic(), raw.value()).value();
        if (change == null) {
            return null;
        }
        for (String name : List.of("before", "after")) {
            var image = change.getStruct(name);
            if (image != null) {
                change.put(name, MASK.apply(new SinkRecord(raw.topic(), 0, null, null, image.schema(), image, 0)).value());
            }
        }
        return CONVERTER.fromConnectData(output, change.schema(), change);
    }
}
