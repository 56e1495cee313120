// Talking to fedheart. An edit stays in the browser's storage until the server has it on disk.

const RETRY_MS = 1000;
const PREFIX = `${location.pathname} edit `;

/** The server understood, and said no. Sending the same again would not help. */
export class Refusal extends Error {}

export async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("fedheart review has stopped. Start it again.");
  });
  if (response.ok) return response;
  const text = await response.text();
  throw [400, 409, 413].includes(response.status) ? new Refusal(text) : new Error(text);
}

export const examPath = (name) => `exams/${encodeURIComponent(name)}`;
export const getJson = async (path) => (await request(path)).json();
export const postJson = async (path, body) =>
  (await request(path, { method: "POST", body: JSON.stringify(body) })).json();

export class Outbox {
  /** Why edits cannot be saved just now, or null. */
  trouble = null;
  #sending = null;
  #waiting = Object.keys(localStorage)
    .filter((key) => key.startsWith(PREFIX))
    .map((key) => JSON.parse(localStorage.getItem(key)))
    .sort((a, b) => a.order - b.order);

  constructor({ onSaved, onRefused, onChange }) {
    Object.assign(this, { onSaved, onRefused, onChange });
  }

  get waiting() {
    return this.#waiting;
  }

  add(exam, edit) {
    const order = Math.max(Date.now(), (this.#waiting.at(-1)?.order ?? 0) + 1);
    const item = { exam, order, edit: { ...edit, id: crypto.randomUUID() } };
    this.#waiting.push(item);
    this.flush();
    localStorage.setItem(PREFIX + item.edit.id, JSON.stringify(item));
    this.onChange();
  }

  /** Resolves once every edit has been saved or refused. */
  flush() {
    return (this.#sending ??= this.#send().finally(() => (this.#sending = null)));
  }

  async #send() {
    while (this.#waiting.length) {
      const item = this.#waiting[0];
      const answer = await postJson(`${examPath(item.exam)}/edits`, item.edit).catch((e) => e);
      if (answer instanceof Error && !(answer instanceof Refusal)) {
        this.trouble = answer.message;
        this.onChange();
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
        continue;
      }
      this.trouble = null;
      localStorage.removeItem(PREFIX + this.#waiting.shift().edit.id);
      (answer instanceof Refusal ? this.onRefused : this.onSaved)(item, answer);
      this.onChange();
    }
  }
}
