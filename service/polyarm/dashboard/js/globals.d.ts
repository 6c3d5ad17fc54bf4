// What browsers have and TypeScript's own library lacks.

interface JSON {
  rawJSON(text: string): object;
  isRawJSON(value: unknown): boolean;
}
