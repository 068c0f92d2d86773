# Oracle Database Free, set up for the suite in main.rs. Its passwords are public, so it listens on loopback only.
services:
  oracle:
    image: gvenzl/oracle-free:23
    environment:
      ORACLE_PASSWORD: orefine
    ports:
      - "127.0.0.1:1521:1521"
    volumes:
      - ./set-up.sql:/container-entrypoint-initdb.d/set-up.sql:ro
    healthcheck:
      test: ["CMD", "healthcheck.sh"]
      interval: 10s
      retries: 60
