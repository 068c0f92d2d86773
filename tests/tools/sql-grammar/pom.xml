<?xml version="1.0" encoding="UTF-8"?>
<!-- The parser that judges the SQL which the engine sends to Oracle. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>orefine</groupId>
  <artifactId>sql-grammar</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>com.alibaba</groupId>
      <artifactId>druid</artifactId>
      <version>1.2.23</version>
    </dependency>
  </dependencies>
</project>
