//! The statements that `orefine check` prints for a DBA. The engine never runs them.

use orefine_model::TableName;

use super::quoted;

/// Who is to be granted what, and in which dialect.
#[derive(Clone, Default)]
pub struct Advice {
    pub user: String,
    /// A common user's grants must hold in every container.
    pub is_common: bool,
    /// Amazon RDS has procedures in place of what needs SYSDBA.
    pub is_rds: bool,
}

impl Advice {
    fn choose(&self, usual: &str, on_rds: &str) -> Vec<String> {
        vec![if self.is_rds { format!("EXEC rdsadmin.rdsadmin_util.{on_rds};") } else { format!("{usual};") }]
    }

    pub fn archive_log(&self) -> Vec<String> {
        let steps = ["SHUTDOWN IMMEDIATE", "STARTUP MOUNT", "ALTER DATABASE ARCHIVELOG;", "ALTER DATABASE OPEN;"];
        steps.into_iter().filter(|_| !self.is_rds).map(Into::into).collect()
    }

    pub fn force_logging(&self) -> Vec<String> {
        self.choose("ALTER DATABASE FORCE LOGGING", "force_logging(p_enable => TRUE)")
    }

    pub fn supplemental_logging(&self) -> Vec<String> {
        self.choose("ALTER DATABASE ADD SUPPLEMENTAL LOG DATA", "alter_supplemental_logging(p_action => 'ADD')")
    }

    pub fn retention(&self) -> Vec<String> {
        let steps = ["EXEC rdsadmin.rdsadmin_util.set_configuration('archivelog retention hours', '48');", "COMMIT;"];
        steps.into_iter().filter(|_| self.is_rds).map(Into::into).collect()
    }

    pub fn grant(&self, what: &str) -> String {
        format!("GRANT {what} TO {}{};", quoted(&self.user), if self.is_common { " CONTAINER = ALL" } else { "" })
    }

    pub fn grant_logminer(&self) -> Vec<String> {
        let user = self.user.replace('\'', "''");
        let execute = match self.is_rds {
            true => format!("EXEC rdsadmin.rdsadmin_util.grant_sys_object('DBMS_LOGMNR', '{user}', 'EXECUTE');"),
            false => self.grant("EXECUTE ON SYS.DBMS_LOGMNR"),
        };
        vec![self.grant("LOGMINING"), execute]
    }

    pub fn grant_catalog(&self) -> Vec<String> {
        let mut statements = vec![self.grant("SELECT_CATALOG_ROLE")];
        if self.is_common {
            statements.push(self.grant("SET CONTAINER"));
            statements.push(format!("ALTER USER {} SET CONTAINER_DATA = ALL CONTAINER = CURRENT;", quoted(&self.user)));
        }
        statements
    }

    pub fn grant_table(&self, table: &TableName) -> Vec<String> {
        self.beside(table, format!("GRANT SELECT, FLASHBACK ON {} TO {};", name(table), quoted(&self.user)))
    }

    pub fn log_all_columns(&self, table: &TableName) -> Vec<String> {
        self.beside(table, format!("ALTER TABLE {} ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS;", name(table)))
    }

    pub fn log_lob(&self, table: &TableName, column: &str) -> Vec<String> {
        self.beside(table, format!("ALTER TABLE {} MODIFY LOB ({}) (NOCACHE LOGGING);", name(table), quoted(column)))
    }

    pub fn open_container(container: &str) -> Vec<String> {
        vec![format!("ALTER PLUGGABLE DATABASE {} OPEN;", quoted(container))]
    }

    fn beside(&self, table: &TableName, statement: String) -> Vec<String> {
        let container = table.container.as_deref().filter(|_| self.is_common);
        container.map(|name| super::set_container(name) + ";").into_iter().chain([statement]).collect()
    }
}

fn name(table: &TableName) -> String {
    format!("{}.{}", quoted(&table.owner), quoted(&table.table))
}
