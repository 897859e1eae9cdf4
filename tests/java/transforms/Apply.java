import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.header.Header;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;
import org.apache.kafka.connect.transforms.Transformation;
import org.apache.kafka.connect.transforms.predicates.Predicate;

/**
 * Reads a trial from each line of a file: a transform's or predicate's options, and a sink's record. Prints what
 * becomes of the record.
 */
final class Apply {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final JsonConverter CONVERTER = new JsonConverter();

  private Apply() {}

  public static void main(String[] arguments) throws Exception {
    CONVERTER.configure(Map.of("replace.null.with.default", "false"), false);
    for (String line : Files.readAllLines(Path.of(arguments[0]))) {
      JsonNode trial = JSON.readTree(line);
      SchemaAndValue key = read(trial.get("key"));
      SchemaAndValue value = read(trial.get("value"));
      SinkRecord record = new SinkRecord(trial.get("topic").asText(), trial.get("partition").asInt(), key.schema(),
          key.value(), value.schema(), value.value(), trial.get("offset").asLong(), trial.get("timestamp").asLong(),
          TimestampType.CREATE_TIME);
      record.headers().addString("trace", "t");
      Map<String, String> options = new HashMap<>();
      trial.get("options").properties().forEach(option -> options.put(option.getKey(), option.getValue().asText()));
      Object plugin = Class.forName(options.remove("type")).getConstructor().newInstance();
      Object result;
      try {
        result = apply(plugin, options, record);
      } catch (RuntimeException failure) {
        result = "fails";
      }
      System.out.println(JSON.writeValueAsString(result));
    }
  }

  @SuppressWarnings("unchecked")
  private static Object apply(Object plugin, Map<String, String> options, SinkRecord input) throws Exception {
    if (plugin instanceof Predicate<?> predicate) {
      predicate.configure(options);
      return ((Predicate<SinkRecord>) predicate).test(input);
    }
    Transformation<SinkRecord> transform = (Transformation<SinkRecord>) plugin;
    transform.configure(options);
    SinkRecord record = transform.apply(input);
    if (record == null) {
      return "dropped";
    }
    ObjectNode result = JSON.createObjectNode().put("topic", record.topic());
    result.set("key", write(record.keySchema(), record.key()));
    result.set("value", write(record.valueSchema(), record.value()));
    ArrayNode headers = result.putArray("headers");
    for (Header header : record.headers()) {
      byte[] text = new SimpleHeaderConverter().fromConnectHeader("", header.key(), header.schema(), header.value());
      headers.addArray().add(header.key()).add(text == null ? null : new String(text, StandardCharsets.UTF_8));
    }
    return result;
  }

  private static SchemaAndValue read(JsonNode envelope) throws Exception {
    return CONVERTER.toConnectData("", JSON.writeValueAsBytes(envelope));
  }

  private static JsonNode write(Schema schema, Object value) throws Exception {
    return value == null ? JSON.nullNode() : JSON.readTree(CONVERTER.fromConnectData("", schema, value));
  }
}
