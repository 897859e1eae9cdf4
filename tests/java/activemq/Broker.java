import java.io.File;
import java.io.FileInputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.List;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.TrustManagerFactory;
import org.apache.activemq.broker.BrokerPlugin;
import org.apache.activemq.broker.BrokerPluginSupport;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.ConnectionContext;
import org.apache.activemq.broker.SslContext;
import org.apache.activemq.broker.region.policy.PolicyEntry;
import org.apache.activemq.broker.region.policy.PolicyMap;
import org.apache.activemq.broker.region.policy.VMPendingQueueMessageStoragePolicy;
import org.apache.activemq.command.ConnectionInfo;
import org.apache.activemq.store.kahadb.KahaDBPersistenceAdapter;

/**
 * ActiveMQ with a store in the working folder. Arguments: the password; the ports of AMQP, of AMQP over TLS, of OpenWire,
 * and of AMQP with the JMS transformer.
 */
public final class Broker {
    private Broker() {}

    public static void main(String[] arguments) throws Exception {
        var store = new KahaDBPersistenceAdapter();
        store.setDirectory(new File("data"));
        store.setJournalMaxFileLength(4 << 20);

        var broker = new BrokerService();
        broker.setUseJmx(false);
        broker.setPersistenceAdapter(store);
        broker.getSystemUsage().getStoreUsage().setLimit(1L << 30);
        broker.getSystemUsage().getTempUsage().setLimit(64L << 20);
        broker.setDestinationPolicy(smallQueues());
        broker.setPlugins(new BrokerPlugin[] {askFor(arguments[0])});
        broker.setSslContext(tls());
        broker.addConnector("amqp://127.0.0.1:" + arguments[1]);
        broker.addConnector("amqp+ssl://127.0.0.1:" + arguments[2] + "?needClientAuth=true");
        broker.addConnector("tcp://127.0.0.1:" + arguments[3]);
        broker.addConnector("amqp://127.0.0.1:" + arguments[4] + "?transport.transformer=jms");
        broker.start();
        System.out.println("ActiveMQ has started");
        broker.waitUntilStopped();
    }

    /** A queue named `small.…` holds back its producers while it holds 64 kB. */
    private static PolicyMap smallQueues() {
        var small = new PolicyEntry();
        small.setQueue("small.>");
        small.setMemoryLimit(64 << 10);
        small.setPendingQueuePolicy(new VMPendingQueueMessageStoragePolicy());
        var policies = new PolicyMap();
        policies.setPolicyEntries(List.of(small));
        return policies;
    }

    private static BrokerPlugin askFor(String password) {
        return new BrokerPluginSupport() {
            @Override
            public void addConnection(ConnectionContext context, ConnectionInfo info) throws Exception {
                if (!password.equals(info.getPassword())) {
                    throw new SecurityException("User name [" + info.getUserName() + "] or password is invalid.");
                }
                super.addConnection(context, info);
            }
        };
    }

    private static SslContext tls() throws Exception {
        var password = "unused".toCharArray();
        var keys = KeyManagerFactory.getInstance("PKIX");
        keys.init(KeyStore.getInstance(new File("server.p12"), password), password);
        var roots = KeyStore.getInstance("PKCS12");
        roots.load(null, null);
        try (var file = new FileInputStream("ca.crt")) {
            roots.setCertificateEntry("ca", CertificateFactory.getInstance("X.509").generateCertificate(file));
        }
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(roots);
        return new SslContext(keys.getKeyManagers(), trust.getTrustManagers(), null);
    }
}
