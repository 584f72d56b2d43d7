import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** For the tests' broker. It takes `until-MILLISECONDS` with the extension `pool`, and what has the form of MSK's tokens. */
public class TokenValidator implements AuthenticateCallbackHandler {
    private static final String TIMED = "until-";

    record Token(String value, long lifetimeMs) implements OAuthBearerToken {
        public Set<String> scope() { return Set.of(); }
        public String principalName() { return "tracelake"; }
        public Long startTimeMs() { return null; }
    }

    public void handle(Callback[] callbacks) {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerValidatorCallback check) {
                long end = endOf(check.tokenValue());
                if (end > System.currentTimeMillis()) check.token(new Token(check.tokenValue(), end));
                else check.error("invalid_token", null, null);
            } else if (callback instanceof OAuthBearerExtensionsValidatorCallback check) {
                boolean lacksPool = check.token().value().startsWith(TIMED) && !check.inputExtensions().map().containsKey("pool");
                if (lacksPool) check.error("pool", "it is missing");
            }
        }
    }

    private static long endOf(String token) {
        if (token.startsWith(TIMED)) return Long.parseLong(token.substring(TIMED.length()));
        String url = new String(Base64.getUrlDecoder().decode(token));
        return url.startsWith("https://kafka.eu-west-1.amazonaws.com/?Action=") ? System.currentTimeMillis() + 900_000 : 0;
    }

    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}

    public void close() {}
}
