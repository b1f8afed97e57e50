import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** Registers with the given URL and body, then asks for /health. Prints each status. */
public class OffersH2c {
  public static void main(String[] args) throws Exception {
    var client = HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).build();
    var register =
        HttpRequest.newBuilder(URI.create(args[0] + "/auth/register"))
            .POST(HttpRequest.BodyPublishers.ofString(args[1]));
    var health = HttpRequest.newBuilder(URI.create(args[0] + "/health"));
    for (var request : new HttpRequest.Builder[] {register, health})
      System.out.println(
          client.send(request.build(), HttpResponse.BodyHandlers.ofString()).statusCode());
  }
}
