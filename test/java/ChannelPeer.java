import java.io.*;
import java.net.*;
import java.nio.ByteBuffer;
import java.security.*;
import java.security.spec.X509EncodedKeySpec;
import java.util.*;
import javax.crypto.*;
import javax.crypto.spec.*;

/**
 * A peer that speaks both of NoderaMC's handshakes. It echoes messages, through the relay and directly.
 * Given an id on standard input, it calls that peer in both ways.
 */
public class ChannelPeer extends JavaPeer {
  ChannelPeer() throws GeneralSecurityException {}

  interface Work { void run() throws Exception; }

  /** A connection after its handshake. Without a key, messages are in the clear. */
  record Channel(Socket socket, SecretKeySpec key) {
    void send(byte[] message) throws Exception {
      byte[] nonce = random(12);
      writeFrame(socket, key == null ? message : join(nonce, cipher(Cipher.ENCRYPT_MODE, nonce).doFinal(message)));
    }

    byte[] receive() throws Exception {
      byte[] frame = readFrame(socket);
      return key == null ? frame : cipher(Cipher.DECRYPT_MODE, Arrays.copyOf(frame, 12)).doFinal(frame, 12, frame.length - 12);
    }

    void echo() throws Exception {
      for (;;) send(receive());
    }

    Cipher cipher(int mode, byte[] nonce) throws GeneralSecurityException {
      Cipher cipher = Cipher.getInstance("AES/GCM/NoPadding");
      cipher.init(mode, key, new GCMParameterSpec(128, nonce));
      return cipher;
    }
  }

  public static void main(String[] args) throws Exception {
    relay = new InetSocketAddress(args[0], Integer.parseInt(args[1]));
    ChannelPeer peer = new ChannelPeer();
    ServerSocket server = new ServerSocket(0, 8, InetAddress.getLoopbackAddress());
    String route = "127.0.0.1:" + server.getLocalPort();
    Socket reserved = peer.reserve();
    peer.register(route);
    inThread(() -> peer.acceptCircuits(reserved));
    inThread(() -> {
      try (Socket socket = server.accept()) {
        peer.directHandshake(socket, route).echo();
      }
    });
    System.out.println(String.join(" ", "ready", hex(NETWORK), hex(GENESIS), hex(peer.id)));

    String target = new Scanner(System.in).nextLine();
    Listed listed = discover().get(target);
    try (Socket call = open()) {
      send(call, 40, scope(), field(3, 6, peer.id), field(4, 6, HexFormat.of().parseHex(target)));
      expectEcho(peer.circuitHandshake(call, listed.key()), "relayed");
    }
    try (Socket call = new Socket("127.0.0.1", Integer.parseInt(listed.address().split(":")[1]))) {
      expectEcho(peer.directHandshake(call, route), "direct");
    }
  }

  /** As in the real peer, a failed handshake costs one circuit, but an oversized frame ends the accepting. */
  void acceptCircuits(Socket first) throws Exception {
    for (Socket reserved = first; ; reserved = reserve()) {
      try (Socket socket = reserved) {
        String source = hex(receive(socket, 41).get(3));
        Listed caller = discover().get(source);
        if (caller != null) circuitHandshake(socket, caller.key()).echo();
      } catch (IOException | GeneralSecurityException closed) {
        System.err.println(closed);
      }
    }
  }

  Channel circuitHandshake(Socket socket, byte[] expectedKey) throws Exception {
    KeyPair ephemeral = KeyPairGenerator.getInstance("X25519").generateKeyPair();
    byte[] own = ephemeral.getPublic().getEncoded();
    writeFrame(socket, join(sized(keys.getPublic().getEncoded()), sized(own), sized(sign(own))));
    ByteBuffer hello = ByteBuffer.wrap(readFrame(socket));
    byte[] key = takeSized(hello), theirs = takeSized(hello), signature = takeSized(hello);
    if (!Arrays.equals(key, expectedKey)) throw new SignatureException("not the record's key");
    verify(key, theirs, signature);
    KeyAgreement agreement = KeyAgreement.getInstance("X25519");
    agreement.init(ephemeral.getPrivate());
    agreement.doPhase(KeyFactory.getInstance("X25519").generatePublic(new X509EncodedKeySpec(theirs)), true);
    byte[] ordered = Arrays.compareUnsigned(own, theirs) < 0 ? join(own, theirs) : join(theirs, own);
    byte[] secret = MessageDigest.getInstance("SHA-256").digest(join(agreement.generateSecret(), ordered));
    return new Channel(socket, new SecretKeySpec(secret, "AES"));
  }

  Channel directHandshake(Socket socket, String route) throws Exception {
    byte[] challenge = random(32), key = keys.getPublic().getEncoded();
    writeFrame(socket, join(new byte[] {(byte) 0xa7}, challenge));
    ByteBuffer theirs = ByteBuffer.wrap(readFrame(socket));
    check(theirs.get() == (byte) 0xa7 && theirs.remaining() == 32, "a challenge comes first");
    byte[] signature = sign(join(take(theirs, 32), id, route.getBytes(), key));
    writeFrame(socket, join(new byte[] {(byte) 0xa8}, id, i16(route.length()), route.getBytes(), i16(44), key, i16(64), signature));
    ByteBuffer hello = ByteBuffer.wrap(readFrame(socket));
    check(hello.get() == (byte) 0xa8, "a hello follows");
    byte[] theirId = take(hello, 16), theirRoute = take(hello, hello.getShort()), theirKey = take(hello, hello.getShort());
    verify(theirKey, join(challenge, theirId, theirRoute, theirKey), take(hello, hello.getShort()));
    check(!hello.hasRemaining(), "nothing follows the hello");
    return new Channel(socket, null);
  }

  static void expectEcho(Channel channel, String how) throws Exception {
    byte[] message = random(100_000);
    channel.send(message);
    check(Arrays.equals(channel.receive(), message), "the message comes back");
    System.out.println(how + " echoed");
  }

  static void writeFrame(Socket socket, byte[] frame) throws IOException {
    socket.getOutputStream().write(i32(frame.length));
    socket.getOutputStream().write(frame);
  }

  static byte[] readFrame(Socket socket) throws IOException {
    DataInputStream in = new DataInputStream(socket.getInputStream());
    int length = in.readInt();
    check(length >= 0 && length <= 1 << 24, "a frame is at most 16 MiB");
    return in.readNBytes(length);
  }

  static void inThread(Work work) {
    Thread thread = new Thread(() -> {
      try {
        work.run();
      } catch (Exception error) {
        error.printStackTrace();
      }
    });
    thread.setDaemon(true);
    thread.start();
  }
}
