// A page's state is in its address, as in "#/?q=news&scroll=300", so it outlasts a reload and can be shared.

const LIST_ITEM = "polyarm-list";
const LIST = "#/";

function parse(hash) {
  const [, path, query] = hash.match(/^([^?]*)\??(.*)$/);
  const [, experiment] = path.match(/^#\/experiments\/(\w[\w.-]*)$/) ?? [];
  return { path: experiment ? path : LIST, experiment, query: new URLSearchParams(query) };
}

function hashWith(changes) {
  const { path, query } = parse(location.hash);
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return query.size ? `${path}?${query}` : path;
}

export const address = {
  /** The id of the experiment that it names. Any other address is the list's. */
  get experiment() {
    return parse(location.hash).experiment;
  },
  ofExperiment: (id) => `#/experiments/${id}`,
  /** The list, as it was last left. */
  ofList: () => sessionStorage.getItem(LIST_ITEM) ?? LIST,

  text: (name) => parse(location.hash).query.get(name) ?? "",
  number: (name) => Math.max(Number.parseInt(address.text(name)) || 0, 0),
  /** One of the keys of `choices`: the first, unless the address names another. */
  choice: (name, choices) =>
    Object.hasOwn(choices, address.text(name)) ? address.text(name) : Object.keys(choices)[0],

  /** An empty value takes its name out. */
  set(changes) {
    const hash = hashWith(changes);
    if (hash !== location.hash) history.replaceState(history.state, "", hash);
  },
  /** Like `set`, but Back undoes it. */
  push: (changes) => history.pushState(null, "", hashWith(changes)),
  forget() {
    sessionStorage.removeItem(LIST_ITEM);
    history.replaceState(null, "", LIST);
  },
};

addEventListener("hashchange", ({ oldURL }) => {
  const { hash } = new URL(oldURL);
  if (!parse(hash).experiment) sessionStorage.setItem(LIST_ITEM, hash || LIST);
});
