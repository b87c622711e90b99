// Says how to get traffic in, for a service that has seen none.

import { h } from "../dom.js";
import { token } from "../token.js";
import { panel } from "./frame.js";

export function firstSteps(title) {
  const url = new URL(".", location).href.slice(0, -1);
  const service = `--url ${url}${token() ? " --token-file SEND_TOKEN_FILE" : ""}`;
  const step = (name, content) => h("li", h("h3", name), content);
  const command = (text) => h("pre", h("code", text));
  return panel(
    title,
    null,
    h(
      "ul.steps",
      step("Watch an interface", command(`sudo greywatch sensor --interface eth0 ${service}`)),
      step("Follow a Zeek or Suricata log", command(`greywatch sensor --follow conn.log ${service}`)),
      step(
        "Collect NetFlow or IPFIX",
        command(`greywatch sensor --netflow 0.0.0.0:2055 --exporter ROUTER_ADDRESS ${service}`),
      ),
      step("Replay a capture", command(`greywatch sensor --read capture.pcap ${service}`)),
      step(
        "Or only have a look",
        h("p", h("a", { href: "#/analyze" }, "Analyse a capture"), " on this page. Nothing is stored."),
      ),
    ),
  );
}
