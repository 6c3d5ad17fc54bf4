// What a browser's page needs: a lasting key, and to know whether a person sees it.

// Most crawlers give a URL in their user agent. "bot" alone would also match Cubot's phones.
export const CRAWLER = /https?:|[Bb]ot\/\d|[Cc]rawler|[Ss]pider|Google(-|Other)|-Google/;

/** This browser's lasting, random key. There is none if site data is blocked, and a select does without. */
export function visitorKey(): string | undefined {
  try {
    localStorage.visitor ??= randomHex();
    return localStorage.visitor;
  } catch {
    return undefined;
  }
}

/** Whether the browser is loading this page ahead of a visit that may never come. */
export function isPrerendering(): boolean | undefined {
  return (globalThis.document as { prerendering?: boolean } | undefined)?.prerendering;
}

export function shown(): Promise<unknown> {
  return new Promise((resume) => document.addEventListener("prerenderingchange", resume));
}

/** 96 bits that nobody can guess. `crypto.randomUUID` is missing on plain HTTP. */
export function randomHex(): string {
  const words = crypto.getRandomValues(new Uint32Array(3));
  return Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("");
}
