<?xml version="1.0" encoding="UTF-8"?>
<!-- Debezium's JDBC sink, with which the tests replay topics into PostgreSQL. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>orefine</groupId>
  <artifactId>test-jdbc-sink</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-jdbc</artifactId>
      <version>3.5.0.Final</version>
    </dependency>
  </dependencies>
  <!-- Debezium's parent adds this repository. Nothing is needed from it. -->
  <repositories>
    <repository>
      <id>confluent</id>
      <url>file:///nonexistent</url>
      <releases><enabled>false</enabled></releases>
      <snapshots><enabled>false</enabled></snapshots>
    </repository>
  </repositories>
</project>
