// Runs each line of its input in Spark with Hudi, and answers with a line of JSON: the rows, or the error.

import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.spark.sql.SparkSession;

public class SparkShell {
    public static void main(String[] arguments) throws Exception {
        SparkSession spark = SparkSession.builder()
            .master("local[2]")
            .config("spark.ui.enabled", "false")
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.sql.shuffle.partitions", "1")
            .config("spark.sql.session.timeZone", "UTC")
            .config("spark.serializer", "org.apache.spark.serializer.KryoSerializer")
            .config("spark.sql.extensions", "org.apache.spark.sql.hudi.HoodieSparkSessionExtension")
            .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.hudi.catalog.HoodieCatalog")
            // It would listen on every address.
            .config("hoodie.embed.timeline.server", "false")
            .getOrCreate();
        spark.sparkContext().setLogLevel("OFF");
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null;) {
            try {
                System.out.println("rows [" + String.join(",", spark.sql(line).toJSON().collectAsList()) + "]");
            } catch (Exception error) {
                error.printStackTrace();
                System.out.println("error " + error.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }
}
