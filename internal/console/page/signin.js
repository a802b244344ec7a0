import { api, Refusal, session, setToken } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { prose } from "./parts.js";

const texts = {
  key: { label: "API key", hint: "Paste the key that this server's operator gave you.", lapsed: "Your key has been replaced or removed.", wrong: "That API key is not valid." },
  token: {
    label: "Link", hint: "Paste the link that `paddock console` printed.", lapsed: "The console was restarted, and has a new link.",
    wrong: "That link is not this console's. Each start prints a new one.",
  },
};

export function showSignIn() {
  const form = h("form", { class: "card sign-in", onsubmit: submit }), error = h("p", { class: "error", role: "alert" });
  const input = h("input", { type: "password", id: "token", autocomplete: "off", required: true });
  const text = () => texts[session.wantsKey ? "key" : "token"];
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
      fill(error, status === 401 ? text().wrong : sentence(message));
    }
  }
  // The refusal says which of the two this server takes.
  api("inbox", { token: "" }).catch(() => {
    fill(form, h("img", { src: "icon.svg", alt: "" }), h("h1", "", "Sign in to Paddock"), h("p", "muted", session.hasLapsed && text().lapsed + " ", prose(text().hint)),
      h("label", { for: "token" }, text().label), input, error, h("button", "primary", "Sign in"));
    session.hasLapsed = false;
    input.focus();
  });
  return form;
}
