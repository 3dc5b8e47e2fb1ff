// The suite's servers listen on every interface. Loaded before it, this keeps them on loopback.
const dns = require("node:dns");
const { Server } = require("node:net");

const LOOPBACK = { address: "127.0.0.1", family: 4 };
const { lookup } = dns;
const { listen } = Server.prototype;

Server.prototype.listen = function (port, ...rest) {
  // The suite reads the port as soon as `listen` returns, so the host is resolved without a wait.
  dns.lookup = (_host, _options, found) => found(null, [LOOPBACK]);
  try {
    return listen.call(this, port, LOOPBACK.address, ...rest.filter((each) => typeof each === "function"));
  } finally {
    dns.lookup = lookup;
  }
};
