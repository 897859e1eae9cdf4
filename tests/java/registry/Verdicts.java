import com.fasterxml.jackson.databind.ObjectMapper;
import io.confluent.kafka.schemaregistry.CompatibilityChecker;
import io.confluent.kafka.schemaregistry.CompatibilityLevel;
import io.confluent.kafka.schemaregistry.avro.AvroSchema;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Reads a history from each line of a file, as a JSON list of schema texts, oldest first. Prints
 * what Confluent's checker says of the last one at each level, and how Confluent spells it.
 */
final class Verdicts {
  private Verdicts() {}

  public static void main(String[] arguments) throws IOException {
    ObjectMapper json = new ObjectMapper();
    for (String line : Files.readAllLines(Path.of(arguments[0]))) {
      List<AvroSchema> history = Arrays.stream(json.readValue(line, String[].class)).map(AvroSchema::new).toList();
      AvroSchema last = history.get(history.size() - 1);
      Map<String, Object> answer = new LinkedHashMap<>();
      for (CompatibilityLevel level : CompatibilityLevel.values()) {
        List<AvroSchema> earlier = history.subList(0, history.size() - 1);
        answer.put(level.name(), CompatibilityChecker.checker(level).isCompatible(last, earlier).isEmpty());
      }
      answer.put("canonical", last.canonicalString());
      answer.put("normalized", last.normalize().canonicalString());
      System.out.println(json.writeValueAsString(answer));
    }
  }
}
