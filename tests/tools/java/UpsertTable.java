import io.confluent.connect.avro.AvroConverter;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;

/**
 * Reads a change topic through Confluent's AvroConverter, upserts and deletes by key, and prints each row that is left
 * as a line of JSON.
 *
 * <p>usage: UpsertTable BROKERS REGISTRY TOPIC
 */
public class UpsertTable {
    public static void main(String[] arguments) {
        String topic = arguments[2];
        var keys = new AvroConverter();
        keys.configure(Map.of("schema.registry.url", arguments[1]), true);
        var values = new AvroConverter();
        values.configure(Map.of("schema.registry.url", arguments[1]), false);
        var rows = new HashMap<Object, Struct>();
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0], "isolation.level", "read_committed");
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var partitions = consumer.partitionsFor(topic).stream().map(it -> new TopicPartition(topic, it.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
                for (var raw : consumer.poll(Duration.ofMillis(100))) {
                    var key = keys.toConnectData(topic, raw.key()).value();
                    var change = (Struct) values.toConnectData(topic, raw.value()).value();
                    // Only the tombstone removes a row, which shows that it has the same key as the row.
                    if (change == null) {
                        rows.remove(key);
                    } else if (change.getStruct("after") != null) {
                        rows.put(key, change.getStruct("after"));
                    }
                }
            }
        }
        try (var json = new JsonConverter()) {
            json.configure(Map.of("schemas.enable", "false", "decimal.format", "numeric"), false);
            rows.values().forEach(row -> System.out.println(
                    new String(json.fromConnectData(topic, row.schema(), row), StandardCharsets.UTF_8)));
        }
    }
}
