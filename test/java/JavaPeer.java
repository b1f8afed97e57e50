import java.io.*;
import java.net.*;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.*;
import java.security.spec.X509EncodedKeySpec;
import java.util.*;

/**
 * Two peers with the habits of NoderaMC's client, on nothing but the JDK: a connection per request,
 * frames flagged as events, the length and the body written apart, and signed integers.
 */
public class JavaPeer {
  static final byte[] NETWORK = random(16), GENESIS = random(32);
  static InetSocketAddress relay;

  final byte[] id = random(16);
  final KeyPair keys = KeyPairGenerator.getInstance("Ed25519").generateKeyPair();

  JavaPeer() throws GeneralSecurityException {}

  public static void main(String[] args) throws Exception {
    relay = new InetSocketAddress(args[0], Integer.parseInt(args[1]));
    JavaPeer host = new JavaPeer(), guest = new JavaPeer();
    open().close(); // the health probe

    Socket reserved = host.reserve();
    host.register("192.0.2.1:25566");
    guest.register("192.0.2.2:25566");
    Set<String> found = discover().keySet();
    check(found.contains(hex(host.id)) && found.contains(hex(guest.id)), "both are listed");
    System.out.println("discovered " + found.size());

    byte[] handshake = random(50_000);
    try (Socket call = open(); reserved) {
      send(call, 40, scope(), field(3, 6, guest.id), field(4, 6, host.id));
      call.getOutputStream().write(handshake); // at once, with no reply to read
      check(Arrays.equals(receive(reserved, 41).get(3), guest.id), "the caller is named");
      reserved.getOutputStream().write(reserved.getInputStream().readNBytes(handshake.length));
      byte[] echoed = call.getInputStream().readNBytes(handshake.length);
      check(Arrays.equals(echoed, handshake), "the bytes come back");
      System.out.println("echoed " + echoed.length);
    }

    try (Socket again = host.reserve()) {
      System.out.println("waiting");
      Map<Integer, byte[]> notice = receive(again, 72);
      String service = readDrainingService(notice.get(1), notice.get(2));
      check(again.getInputStream().read() == -1, "the socket is closed after the notice");
      System.out.println("drained " + service + " " + new String(notice.get(4), StandardCharsets.UTF_8));
    }
  }

  Socket reserve() throws IOException {
    Socket socket = open();
    send(socket, 38, scope(), field(3, 6, id));
    check(receive(socket, 39).get(1)[0] == 1, "the reservation is granted");
    return socket;
  }

  void register(String address) throws Exception {
    long now = System.currentTimeMillis();
    byte[] candidate = join(tag(90), new byte[] {0}, sized(address.getBytes()), i32(100));
    byte[] capabilities = join(tag(2), i32(4), i64(1L << 32), i32(50), i64(Double.doubleToLongBits(0.9)),
        i32(4), i32(8), new byte[] {1}, i32(2), new byte[] {0, 7});
    byte[] record = join(tag(91), NETWORK, sized(GENESIS), tag(1), id, sized(keys.getPublic().getEncoded()),
        new byte[] {0}, i32(1), candidate, capabilities, i64(now), i64(now + 300_000));
    try (Socket socket = open()) {
      send(socket, 35, field(1, 8, join(field(1, 6, record), field(2, 6, sign(record)))));
      check(Arrays.equals(receive(socket, 43).get(1), id), "the registration is acknowledged");
    }
  }

  byte[] sign(byte[] bytes) throws GeneralSecurityException {
    Signature signer = Signature.getInstance("Ed25519");
    signer.initSign(keys.getPrivate());
    signer.update(bytes);
    return signer.sign();
  }

  /** A peer's key, and the address of its first candidate. */
  record Listed(byte[] key, String address) {}

  static Map<String, Listed> discover() throws Exception {
    try (Socket socket = open()) {
      send(socket, 36, scope(), field(3, 3, i32(0)), field(4, 3, i32(0)));
      ByteBuffer list = ByteBuffer.wrap(receive(socket, 37).get(2));
      Map<String, Listed> ids = new HashMap<>();
      for (int left = natural(list); left > 0; left--) {
        Map<Integer, byte[]> signed = fields(ByteBuffer.wrap(takeSized(list)));
        ByteBuffer record = ByteBuffer.wrap(signed.get(1)).position(20);
        takeSized(record);
        String id = hex(take(record.position(record.position() + 4), 16));
        byte[] key = takeSized(record);
        verify(key, signed.get(1), signed.get(2));
        record.get();
        String address = natural(record) == 0 ? "" : new String(takeSized(record.position(record.position() + 5)));
        ids.put(id, new Listed(key, address));
      }
      return ids;
    }
  }

  static String readDrainingService(byte[] bytes, byte[] signature) throws GeneralSecurityException {
    ByteBuffer record = ByteBuffer.wrap(bytes);
    check(Arrays.equals(take(record, 8), join(tag(115), tag(1))), "it is a service record");
    String id = hex(take(record, 16));
    verify(takeSized(record), bytes, signature);
    check(record.get() == 0 && record.get() == 2, "it is a draining rendezvous service");
    take(record, 16);
    for (int routes = natural(record); routes > 0; routes--) takeSized(record);
    takeSized(record);
    for (int counter = 0; counter < 5; counter++) natural(record);
    for (int time = 0; time < 3; time++) check(record.getLong() > 0, "its times fit a long");
    check(!record.hasRemaining(), "nothing follows it");
    return id;
  }

  static void verify(byte[] key, byte[] record, byte[] signature) throws GeneralSecurityException {
    Signature verifier = Signature.getInstance("Ed25519");
    verifier.initVerify(KeyFactory.getInstance("Ed25519").generatePublic(new X509EncodedKeySpec(key)));
    verifier.update(record);
    check(verifier.verify(signature), "the signature holds");
  }

  static Socket open() throws IOException {
    return new Socket(relay.getAddress(), relay.getPort());
  }

  static void send(Socket socket, int kind, byte[]... fields) throws IOException {
    byte[] frame = join("NDR2".getBytes(), i16(2), i16(kind), i16(4), i64(0), sized(join(fields)));
    socket.getOutputStream().write(i32(frame.length));
    socket.getOutputStream().write(frame);
  }

  static Map<Integer, byte[]> receive(Socket socket, int kind) throws IOException {
    DataInputStream in = new DataInputStream(socket.getInputStream());
    ByteBuffer frame = ByteBuffer.wrap(in.readNBytes(in.readInt()));
    byte[] header = join("NDR2".getBytes(), i16(2), i16(kind), i16(4), i64(0));
    check(Arrays.equals(take(frame, 18), header), "an event of kind " + kind + " arrives");
    check(frame.getInt() == frame.remaining(), "its body length is right");
    return fields(frame);
  }

  static Map<Integer, byte[]> fields(ByteBuffer run) {
    Map<Integer, byte[]> fields = new HashMap<>();
    while (run.hasRemaining()) {
      int id = run.getShort();
      run.get();
      fields.put(id, takeSized(run));
    }
    return fields;
  }

  static int natural(ByteBuffer from) {
    int value = from.getInt();
    check(value >= 0, "a u32 fits an int");
    return value;
  }

  static byte[] take(ByteBuffer from, int count) {
    byte[] bytes = new byte[count];
    from.get(bytes);
    return bytes;
  }

  static byte[] join(byte[]... parts) {
    ByteArrayOutputStream all = new ByteArrayOutputStream();
    for (byte[] part : parts) all.writeBytes(part);
    return all.toByteArray();
  }

  static byte[] random(int count) {
    byte[] bytes = new byte[count];
    new SecureRandom().nextBytes(bytes);
    return bytes;
  }

  static void check(boolean holds, String what) {
    if (!holds) throw new IllegalStateException("expected that " + what);
  }

  static byte[] takeSized(ByteBuffer from) { return take(from, natural(from)); }
  static byte[] scope() { return join(field(1, 6, NETWORK), field(2, 6, GENESIS)); }
  static byte[] field(int id, int type, byte[] value) { return join(i16(id), new byte[] {(byte) type}, sized(value)); }
  static byte[] sized(byte[] value) { return join(i32(value.length), value); }
  static byte[] tag(int tag) { return join(i16(tag), i16(1)); }
  static byte[] i16(int value) { return ByteBuffer.allocate(2).putShort((short) value).array(); }
  static byte[] i32(int value) { return ByteBuffer.allocate(4).putInt(value).array(); }
  static byte[] i64(long value) { return ByteBuffer.allocate(8).putLong(value).array(); }
  static String hex(byte[] bytes) { return HexFormat.of().formatHex(bytes); }
}
