//! Scripts as people write them and tools export them.

use orefine_model::settings::Pattern;

use super::*;
use crate::layout::codes::BAD_SCRIPT;

fn names(catalog: &Catalog) -> String {
    catalog.tables().iter().map(|table| table.name.table.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_script_reads_as_get_ddl_prints_it() {
    let exported = r#"
        PROMPT the clerk's tables
        SQL> select dbms_metadata.get_ddl('TABLE', table_name) from user_tables;
        DBMS_METADATA.GET_DDL('TABLE',TABLE_NAME)
        -----------------------------------------
          CREATE TABLE "LIB"."LOAN"
           (	"ID" NUMBER(*,0) GENERATED ALWAYS AS IDENTITY MINVALUE 1 MAXVALUE 9999999999999999999999999999 NOCYCLE  NOT NULL ENABLE,
            "WHO" VARCHAR2(30 CHAR) COLLATE "USING_NLS_COMP" DEFAULT 'a;b' CONSTRAINT "NN" NOT NULL ENABLE,
            "NOTE" CLOB,
             SUPPLEMENTAL LOG DATA (ALL) COLUMNS
           )  DEFAULT COLLATION "USING_NLS_COMP" SEGMENT CREATION IMMEDIATE PCTFREE 10 NOCOMPRESS LOGGING
          STORAGE(INITIAL 65536 BUFFER_POOL DEFAULT) TABLESPACE "USERS"
         LOB ("NOTE") STORE AS SECUREFILE (TABLESPACE "USERS" ENABLE STORAGE IN ROW CHUNK 8192)
          CREATE UNIQUE INDEX "LIB"."LOAN_PK" ON "LIB"."LOAN" ("ID") PCTFREE 10 COMPUTE STATISTICS
        ALTER TABLE "LIB"."LOAN" ADD CONSTRAINT "LOAN_PK" PRIMARY KEY ("ID") USING INDEX "LIB"."LOAN_PK"  ENABLE
        /
          CREATE OR REPLACE EDITIONABLE TRIGGER "LIB"."STAMP" before insert on loan for each row
        begin :new.who := user; execute immediate 'drop table loan'; end;
        /
          CREATE GLOBAL TEMPORARY TABLE "LIB"."SCRATCH" ("N" NUMBER) ON COMMIT DELETE ROWS ;
          CREATE TABLE "PDB"."LIB"."FINE" ("N" NUMBER, PRIMARY KEY ("N") DISABLE) PARTITION BY RANGE ("N") (PARTITION "P" VALUES LESS THAN (9))
        3 rows selected.
    "#;
    let tables = scripted(exported).tables();
    let shown: Vec<_> = tables.iter().map(|table| format!("{}: {}", table.name, described(table))).collect();
    assert_eq!(shown, ["LIB.LOAN: ID NUMBER(38,0)*, WHO VARCHAR2(30)!, NOTE CLOB", "PDB.LIB.FINE: N NUMBER"]);
    assert!(tables[0].unique_keys.is_empty());
}

#[test]
fn a_bad_script_names_its_line() {
    for (script, place, cause) in [
        ("create table T (A int);\ncreat table U (A int);", "schema.sql, line 2", "`CREAT`"),
        ("create table T (\nA int,\nB number(99))", "schema.sql, line 3", "precision"),
        ("create table T (\nA int,)", "schema.sql, line 2", "a name"),
        ("\ncreate table T (A int", "schema.sql, line 2", "never closed"),
        ("create table T (A int);\ncreate table t (B int)", "schema.sql, line 2", "twice"),
        ("create table T (A int, primary key (B))", "schema.sql, line 1", "no column B"),
        ("create table T as select * from U", "schema.sql, line 1", "columns"),
        ("-- nothing", "schema.sql", "no table"),
    ] {
        let error = Catalog::default().define_by_script(script, "schema.sql").unwrap_err();
        assert_eq!((error.code(), error.place()), (Some(BAD_SCRIPT), Some(place)), "{script}");
        assert!(error.cause().contains(cause), "{error}");
    }
}

#[test]
fn nothing_between_two_tables_hides_the_second() {
    for between in [
        "set define off verify off\nprompt The shop's tables\n",
        "@@other.sql\nREM it's; a (remark\nconnect shop/it's\nwhenever sqlerror exit\nPRO don't\n",
        "exec dbms_output.put_line('a' -\n || 'b')\n",
        "Table created.\n\nSQL> -- that's it\nSQL> ",
        "create unique index SYS_IL0000070001C00002$$ on A (\n pctfree 10 parallel (degree 0 instances 0)\n",
        "create index ON;\ndrop table &name;\ngrant create table, alter session to clerk;\n",
        "begin\n x := 1;\n execute immediate 'begin null;\n create table C (N int)';\nend;\n/\n",
        "create or replace trigger t before insert on a for each row\nbegin\n prompt := 'it''s';\nend;\n",
        "create or replace and compile java source named J as\n class J { // it's\n char c = '\"'; }\n/\n",
        "alter table A add primary key (N)\nprompt That's all\n",
        "insert into A values ('\ncreate table C (N int);\n');\ncommit;\n",
    ] {
        let script = format!("create table A (N int);\n{between}create table &owner..B (N int);\nprompt It's done");
        assert_eq!(names(&scripted(&script)), "A B", "{between}");
    }
}

#[test]
fn a_statement_that_cannot_be_read_matters_only_if_its_table_is_captured() {
    let define = |other: &str, pattern: &str| {
        let filter = TableFilter { include: vec![Pattern::new(pattern).unwrap()], exclude: Vec::new() };
        let mut catalog = Catalog::new(filter, &StoredState::default()).unwrap();
        catalog.define_by_script(&format!("{BOOKS};\n{other}"), "schema.sql").map(|()| catalog)
    };
    for other in ["create table LIB.X (N number(99))", "create table LIB.X (N int); alter table LIB.X transmogrify"] {
        assert_eq!(names(&define(other, "LIB.BOOK").unwrap()), "BOOK");
        assert_eq!(define(other, "LIB.*").err().unwrap().place(), Some("schema.sql, line 2"));
        assert!(define(&format!("{other}; drop table LIB.X"), "LIB.*").is_ok());
    }
    for other in ["create table LIB.X (N primary key) as select 1 from dual", "create table LIB.X of shape_t"] {
        assert!(define(other, "LIB.BOOK").unwrap().find(&row(1, "X")).unwrap().is_none());
        let error = define(other, "LIB.*").unwrap().find(&row(1, "X")).unwrap_err();
        assert_eq!((error.code(), error.place()), (Some(BAD_SCRIPT), Some("schema.sql, line 2")));
    }
}

#[test]
fn a_table_of_xmltype_has_one_column() {
    let catalog = scripted("create table T of xmltype xmltype store as clob");
    assert_eq!(described(&catalog.tables()[0]), "SYS_NC_ROWINFO$ XMLTYPE");
}

#[test]
fn an_index_that_a_script_drops_is_no_key() {
    let script = "create table T (A int not null); create unique index U on T (A); alter index U rename to V;";
    assert_eq!(scripted(script).tables()[0].unique_keys, [[0]]);
    assert!(scripted(&format!("{script} drop index V")).tables()[0].unique_keys.is_empty());
}
