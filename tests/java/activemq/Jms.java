import jakarta.jms.BytesMessage;
import jakarta.jms.DeliveryMode;
import jakarta.jms.MapMessage;
import jakarta.jms.Message;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.List;
import org.apache.activemq.ActiveMQConnectionFactory;

/** A JMS client over OpenWire. Arguments: the URL, the password, a queue, and `send` or how many messages to print. */
public final class Jms {
    private Jms() {}

    public static void main(String[] arguments) throws Exception {
        try (var connection = new ActiveMQConnectionFactory("jms", arguments[1], arguments[0]).createConnection()) {
            connection.start();
            var session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            var queue = session.createQueue(arguments[2]);
            if (arguments[3].equals("send")) {
                var producer = session.createProducer(queue);
                for (var message : samples(session)) {
                    message.setJMSCorrelationID("order-7");
                    message.setJMSReplyTo(session.createQueue("replies"));
                    message.setJMSType("sample");
                    message.setIntProperty("count", 3);
                    // The copy must be persistent even so.
                    producer.send(message, DeliveryMode.NON_PERSISTENT, 7, 0);
                }
                return;
            }
            var consumer = session.createConsumer(queue);
            var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
            for (int left = Integer.parseInt(arguments[3]); left > 0; left--) {
                out.println(describe(consumer.receive()));
            }
        }
    }

    private static List<Message> samples(Session session) throws Exception {
        var bytes = session.createBytesMessage();
        bytes.writeBytes("plain".getBytes(StandardCharsets.UTF_8));
        var map = session.createMapMessage();
        map.setLong("total", 12);
        return List.of(session.createTextMessage("gr\u00fc\u00df"), bytes, map);
    }

    private static String describe(Message message) throws Exception {
        String body = "other";
        if (message instanceof TextMessage text) {
            body = "text " + text.getText();
        } else if (message instanceof BytesMessage bytes) {
            body = "bytes " + HexFormat.of().formatHex(bytes.getBody(byte[].class));
        } else if (message instanceof MapMessage map) {
            body = "map " + map.getObject("total");
        }
        return String.join(
                "|",
                body,
                message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT ? "persistent" : "transient",
                message.getJMSCorrelationID(),
                String.valueOf(message.getJMSReplyTo()),
                message.getJMSType(),
                String.valueOf(message.getJMSPriority()),
                message.getObjectProperty("count") instanceof Integer count ? "int " + count : "no int");
    }
}
