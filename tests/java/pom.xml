<!-- Versions for the poms below. Each lists one class path, which ./dev copies into its cache. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>lockgate</groupId>
  <artifactId>tests</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <kafka.version>4.4.0</kafka.version>
    <debezium.version>3.7.1.Final</debezium.version>
    <slf4j.version>1.7.36</slf4j.version>
  </properties>
</project>
