import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** A broker's policy that lets no new topic choose its segment size, as on some managed clusters. */
public class SegmentPolicy implements CreateTopicPolicy {
    @Override
    public void validate(RequestMetadata request) {
        // The broker's own topics pass through the policy too.
        if (!request.topic().startsWith("__") && request.configs().containsKey("segment.bytes")) {
            throw new PolicyViolationException("segment.bytes cannot be set");
        }
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
