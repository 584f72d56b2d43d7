import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;

/** Prints what DBeaver and Metabase ask of a database through JDBC. The argument is its address. */
public class QueryJdbc {
    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection("jdbc:" + arguments[0], "anyone", "reader")) {
            print("schema", connection.getMetaData().getSchemas(), "TABLE_SCHEM");
            print("table", connection.getMetaData().getTables(null, "public", "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME");
            print("column", connection.getMetaData().getColumns(null, "public", "tasks", "%"), "COLUMN_NAME", "TYPE_NAME");
            PreparedStatement query = connection.prepareStatement("SELECT sum(cost_usd) AS usd FROM tasks WHERE agent = ?");
            query.setString(1, "a");
            print("sum", query.executeQuery(), "usd");
        }
    }

    private static void print(String label, ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            StringBuilder line = new StringBuilder(label);
            for (String column : columns) {
                line.append(' ').append(rows.getObject(column));
            }
            System.out.println(line);
        }
    }
}
