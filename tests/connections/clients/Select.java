import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.List;

/** Posts a body with its length, then chunked, then after "100 Continue", and prints each reply. */
public class Select {
    public static void main(String[] args) throws Exception {
        var uri = URI.create(args[0]);
        var whole = BodyPublishers.ofString(args[1]);
        var chunked = BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(args[1].getBytes()));
        var client = HttpClient.newHttpClient();
        for (var request : List.of(
                HttpRequest.newBuilder(uri).POST(whole),
                HttpRequest.newBuilder(uri).POST(chunked),
                HttpRequest.newBuilder(uri).expectContinue(true).POST(whole))) {
            System.out.println(client.send(request.build(), BodyHandlers.ofString()).body());
        }
    }
}
