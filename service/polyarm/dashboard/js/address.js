// A page's state is in its address, as in "#/?q=news&scroll=300", so it outlasts a reload and can be shared.

const LIST_ITEM = "polyarm-list";
const LIST = "#/";

function parse(hash) {
  const [, path, query] = hash.match(/^([^?]*)\??(.*)$/);
  const [, experiment] = path.match(/^#\/experiments\/(\w[\w.-]*)$/) ?? [];
  return { path: experiment ? path : LIST, experiment, query: new URLSearchParams(query) };
}

/** The current hash, with some of its parameters changed. */
function hashWith(changes) {
  const { path, query } = parse(location.hash);
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return query.size ? `${path}?${query}` : path;
}

export const address = {
  /** The id of the experiment that the address names, or undefined on the list. */
  get experiment() {
    return parse(location.hash).experiment;
  },
  ofExperiment: (id) => `#/experiments/${id}`,
  /** The list's address, with the search and the page that it last had. */
  ofList: () => sessionStorage.getItem(LIST_ITEM) ?? LIST,

  text: (name) => parse(location.hash).query.get(name) ?? "",
  number: (name) => Math.max(Number.parseInt(address.text(name), 10) || 0, 0),
  /** Read a parameter that must be a key of `choices`. The first key is the default. */
  choice: (name, choices) =>
    Object.hasOwn(choices, address.text(name)) ? address.text(name) : Object.keys(choices)[0],

  /** Change parameters without adding to the history. An empty value removes its parameter. */
  set(changes) {
    const hash = hashWith(changes);
    if (hash !== location.hash) history.replaceState(history.state, "", hash);
  },
  /** Like `set`, but Back undoes it. */
  push: (changes) => history.pushState(null, "", hashWith(changes)),
  /** Go to the plain list, and drop its remembered search. */
  forget() {
    sessionStorage.removeItem(LIST_ITEM);
    history.replaceState(null, "", LIST);
  },
};

addEventListener("hashchange", ({ oldURL }) => {
  const { hash } = new URL(oldURL);
  if (!parse(hash).experiment) sessionStorage.setItem(LIST_ITEM, hash || LIST);
});
