// The notice that says why the service is not answering. A dialog covers it, so each dialog has a copy.

const notice = document.querySelector(".outage");

export const outageNotice = () => notice.cloneNode(true);

export function showOutage(message) {
  /** @type {NodeListOf<HTMLElement>} */
  const copies = document.querySelectorAll(".outage");
  for (const copy of copies) {
    if (copy.textContent !== message) copy.textContent = message;
    copy.hidden = !message;
  }
}
