import io.confluent.connect.avro.AvroConverter;
import io.debezium.connector.jdbc.JdbcSinkConnectorTask;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.transforms.Flatten;

/**
 * Reads a topic through Confluent's AvroConverter, and hands it to Debezium's JDBC sink.
 *
 * <p>usage: ReplayToPostgres BROKERS REGISTRY JDBC_URL TOPIC=TABLE[=flatten]...
 *
 * <p>The sink takes no nested record, so with `flatten` Kafka's own transform makes columns of their fields.
 */
public class ReplayToPostgres {
    public static void main(String[] arguments) {
        for (String pair : List.of(arguments).subList(3, arguments.length)) {
            String[] topicAndTable = pair.split("=");
            var records = read(arguments[0], arguments[1], topicAndTable[0]);
            write(topicAndTable.length > 2 ? flatten(records) : records, arguments[2], topicAndTable[1]);
        }
    }

    static List<SinkRecord> flatten(List<SinkRecord> records) {
        try (var transform = new Flatten.Value<SinkRecord>()) {
            transform.configure(Map.of("delimiter", "_"));
            return records.stream().map(transform::apply).toList();
        }
    }

    static List<SinkRecord> read(String brokers, String registry, String topic) {
        var keys = converter(registry, true);
        var values = converter(registry, false);
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers, "isolation.level", "read_committed");
        var records = new ArrayList<SinkRecord>();
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var partitions = consumer.partitionsFor(topic).stream().map(it -> new TopicPartition(topic, it.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
                for (var raw : consumer.poll(Duration.ofMillis(100))) {
                    var key = keys.toConnectData(topic, raw.key());
                    var value = values.toConnectData(topic, raw.value());
                    records.add(new SinkRecord(
                            topic, raw.partition(), key.schema(), key.value(), value.schema(), value.value(), raw.offset()));
                }
            }
        }
        return records;
    }

    static AvroConverter converter(String registry, boolean isKey) {
        var converter = new AvroConverter();
        converter.configure(Map.of("schema.registry.url", registry), isKey);
        return converter;
    }

    static void write(List<SinkRecord> records, String url, String table) {
        var task = new JdbcSinkConnectorTask();
        task.start(Map.of(
                "name", table,
                "connection.url", url,
                "connection.username", "postgres",
                "connection.password", "unused",
                "insert.mode", "upsert",
                "delete.enabled", "true",
                "primary.key.mode", "record_key",
                "schema.evolution", "basic",
                "collection.name.format", table));
        task.put(records);
        // The task reports a failure at the next call.
        task.put(List.of());
        task.stop();
    }
}
