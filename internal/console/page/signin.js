import { api, Refusal, setToken } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { prose } from "./parts.js";

export function showSignIn() {
  const input = h("input", { type: "password", id: "token", autocomplete: "off", autofocus: true, required: true }), error = h("p", { class: "error", role: "alert" });
  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    // People paste the whole link, or the whole line that exports the key.
    const token = input.value.trim().replace(/^.*(#token=|E2B_API_KEY=)/, "").replace(/^(["'])(.*)\1$/, "$2");
    try {
      if (!/^[\x20-\x7e]+$/.test(token)) throw new Refusal(401, "");
      await api("inbox", { token });
      setToken(token);
    } catch (refusal) {
      const { status, message } = /** @type {Refusal} */ (refusal);
      fill(error, status === 401 ? "That is no token or key of this console. A token lasts only until its console ends." : sentence(message));
    }
  }
  return h("form", { class: "card sign-in", onsubmit: submit },
    h("img", { src: "icon.svg", alt: "" }), h("h1", "", "Sign in to Paddock"),
    h("p", "muted", prose("Paste the link that `paddock console` printed. For a server, paste your API key.")),
    h("label", { for: "token" }, "Link or key"), input, error, h("button", "primary", "Sign in"));
}
