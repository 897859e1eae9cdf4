<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>lockgate</groupId>
    <artifactId>tests</artifactId>
    <version>0</version>
  </parent>
  <artifactId>debezium-jdbc</artifactId>
  <dependencies>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-jdbc</artifactId>
      <version>${debezium.version}</version>
    </dependency>
  </dependencies>
</project>
