import com.alibaba.druid.sql.dialect.oracle.parser.OracleStatementParser;
import com.alibaba.druid.sql.parser.ParserException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Prints those lines of a file that Druid's Oracle parser does not take for one statement. */
class Parse {
    public static void main(String[] arguments) throws Exception {
        for (String line : Files.readAllLines(Path.of(arguments[0]))) {
            try {
                if (new OracleStatementParser(line).parseStatementList().size() != 1) {
                    System.out.println(line);
                }
            } catch (ParserException refusal) {
                System.err.println(refusal.getMessage());
                System.out.println(line);
            }
        }
    }
}
