import io.confluent.kafka.schemaregistry.avro.AvroSchema;
import io.confluent.kafka.schemaregistry.client.CachedSchemaRegistryClient;
import io.confluent.kafka.schemaregistry.client.SchemaRegistryClient;
import io.confluent.kafka.schemaregistry.client.rest.RestService;
import io.confluent.kafka.schemaregistry.client.rest.entities.SchemaReference;
import io.confluent.kafka.schemaregistry.client.rest.entities.SubjectVersion;
import io.confluent.kafka.schemaregistry.client.rest.exceptions.RestClientException;
import io.confluent.kafka.serializers.KafkaAvroDeserializer;
import io.confluent.kafka.serializers.KafkaAvroSerializer;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.generic.GenericRecordBuilder;

/** Takes Confluent's Java client through every route that it has, against an empty registry. */
final class EveryRoute {
  private static final String MONEY = """
      {"type":"record","name":"Money","namespace":"shop","fields":[{"name":"cents","type":"long"}]}""";
  private static final String ORDER = """
      {"type":"record","name":"Order","namespace":"shop","fields":[{"name":"total","type":"Money"}]}""";
  private static final String WIDER = MONEY.replace("}]", "},{\"name\":\"unit\",\"type\":\"string\",\"default\":\"\"}]");
  private static final List<SchemaReference> TO_MONEY = List.of(new SchemaReference("shop.Money", "money", 1));
  private static final Map<String, String> HEADERS = RestService.DEFAULT_REQUEST_PROPERTIES;

  private EveryRoute() {}

  public static void main(String[] arguments) throws Exception {
    try (RestService rest = new RestService(arguments[0]);
        SchemaRegistryClient client = new CachedSchemaRegistryClient(arguments[0], 100)) {
      subjects(rest, client);
      serializers(arguments[0], client);
      settings(rest, client);
      deletions(rest, client);
      imports(client);
    }
  }

  private static void subjects(RestService rest, SchemaRegistryClient client) throws Exception {
    same(1, client.register("money", new AvroSchema(MONEY)));
    same(2, client.register("money", new AvroSchema(WIDER), true));
    same(3, rest.registerSchema(ORDER, "AVRO", TO_MONEY, "orders-value"));
    same(1, client.getVersion("money", new AvroSchema(MONEY)));
    same(2, rest.lookUpSubjectVersion(WIDER, "money", true, false).getId());
    same(List.of("money", "orders-value"), client.getAllSubjects());
    same(List.of("money"), client.getAllSubjectsByPrefix("mo"));
    same(List.of(1, 2), client.getAllVersions("money"));
    same(MONEY, client.getSchemaMetadata("money", 1).getSchema());
    same(TO_MONEY, client.getLatestSchemaMetadata("orders-value").getReferences());
    same(MONEY, rest.getVersionSchemaOnly("money", 1));
    same(WIDER, rest.getLatestVersionSchemaOnly("money"));
    same(List.of(3), rest.getReferencedBy("money", 1));
    same(ORDER, client.getSchemaById(3).canonicalString());
    same(3, rest.getId(1, true).getMaxId());
    same(List.of("money"), client.getAllSubjectsById(2));
    same(List.of(new SubjectVersion("money", 2)), client.getAllVersionsById(2));
    same(3, client.getSchemas(null, false, false).size());
    same(List.of(new AvroSchema(WIDER)), client.getSchemas("money", false, true));
    same(List.of("AVRO"), rest.getSchemaTypes());
    same(List.of("."), rest.getAllContexts());
    same(true, rest.getClusterId().getScope().containsKey("clusters"));
    same(true, rest.getSchemaRegistryServerVersion().getCommitId().startsWith("lockgate"));
    same(true, client.testCompatibility("money", new AvroSchema(MONEY)));
    same(1, client.testCompatibilityVerbose("money", new AvroSchema("\"int\"")).size());
    same(1, rest.testCompatibility("\"int\"", "money", true).size());
    refused(409, () -> client.register("money", new AvroSchema("\"int\"")));
    refused(42201, () -> rest.registerSchema("syntax = \"proto3\";", "PROTOBUF", List.of(), "other"));
    refused(40403, () -> client.getSchemaById(99));
  }

  private static void serializers(String url, SchemaRegistryClient client) throws Exception {
    org.apache.avro.Schema order = ((AvroSchema) client.getSchemaById(3)).rawSchema();
    GenericRecord total = new GenericRecordBuilder(order.getField("total").schema()).set("cents", 250L).build();
    GenericRecord value = new GenericRecordBuilder(order).set("total", total).build();
    String strategy = "value.subject.name.strategy";
    String strategies = "io.confluent.kafka.serializers.subject.";
    for (Map<String, ?> options : List.<Map<String, ?>>of(
        Map.of("schema.registry.url", url, "auto.register.schemas", false, "use.latest.version", true),
        Map.of("schema.registry.url", url, strategy, strategies + "RecordNameStrategy"),
        Map.of("schema.registry.url", url, strategy, strategies + "TopicRecordNameStrategy"))) {
      try (KafkaAvroSerializer serializer = new KafkaAvroSerializer();
          KafkaAvroDeserializer deserializer = new KafkaAvroDeserializer()) {
        serializer.configure(options, false);
        deserializer.configure(options, false);
        same(value, deserializer.deserialize("orders", serializer.serialize("orders", value)));
      }
    }
    same(List.of("orders-shop.Order", "shop.Order"), client.getAllSubjectsById(4));
  }

  private static void settings(RestService rest, SchemaRegistryClient client) throws Exception {
    same("FULL", client.updateCompatibility(null, "FULL"));
    same("NONE", client.updateCompatibility("money", "NONE"));
    same("NONE", client.getCompatibility("money"));
    client.deleteCompatibility("money");
    refused(40408, () -> rest.getConfig("money"));
    same("FULL", rest.getConfig(HEADERS, "money", true).getCompatibilityLevel());
    same("READWRITE", client.getMode());
    same("READONLY", client.setMode("READONLY", "money"));
    same("READONLY", client.getMode("money"));
    refused(42205, () -> client.deleteSubject("money"));
    client.deleteMode("money");
    refused(40409, () -> rest.getMode("money"));
    same("READWRITE", rest.getMode("money", true).getMode());
  }

  private static void deletions(RestService rest, SchemaRegistryClient client) throws Exception {
    refused(42206, () -> client.deleteSchemaVersion("money", "1"));
    same(2, rest.deleteSchemaVersion(HEADERS, "money", "latest"));
    same(2, rest.getVersion("money", 2, true).getId());
    same(List.of(1, 2), rest.getAllVersions(HEADERS, "money", true));
    same(2, client.deleteSchemaVersion("money", "2", true));
    same(List.of(1), client.deleteSubject("orders-value"));
    same(true, rest.getAllSubjects(true).contains("orders-value"));
    same(List.of(1), client.deleteSubject("orders-value", true));
    refused(40403, () -> rest.getId(3));
  }

  private static void imports(SchemaRegistryClient client) throws Exception {
    refused(42205, () -> client.setMode("IMPORT"));
    same("IMPORT", client.setMode("IMPORT", null, true));
    same(700, client.register("moved", new AvroSchema("\"long\""), 5, 700));
    same("READWRITE", client.setMode("READWRITE"));
    same(List.of(5), client.getAllVersions("moved"));
    same(701, client.register("next", new AvroSchema("\"double\"")));
  }

  private static void same(Object expected, Object found) {
    if (!expected.equals(found)) {
      throw new AssertionError(found + " instead of " + expected);
    }
  }

  private static void refused(int code, Callable<?> call) throws Exception {
    try {
      throw new AssertionError(call.call() + " instead of error " + code);
    } catch (RestClientException refusal) {
      same(code, refusal.getErrorCode());
    }
  }
}
