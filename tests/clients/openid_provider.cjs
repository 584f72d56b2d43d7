// A certified OpenID provider on loopback. Any name signs in, and is in the group of that name.

const { Provider } = require("oidc-provider");

const [address, client] = process.argv.slice(2);
const provider = new Provider(`http://${address}`, {
  clients: [{ client_id: "lake", client_secret: "a+secret/", redirect_uris: [`http://${client}/auth/callback`] }],
  claims: { email: ["email"], groups: ["groups"] },
  pkce: { required: () => true },
  findAccount: (_, name) => ({ accountId: name, claims: () => ({ sub: name, email: `${name}@example.com`, groups: [name] }) }),
});
const [host, port] = address.split(":");
provider.listen(Number(port), host);
