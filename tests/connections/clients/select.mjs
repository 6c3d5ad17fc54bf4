// Posts a body with its length, then chunked, then with its length again, and prints each reply.
const [url, text] = process.argv.slice(2);
for (const body of [text, new Blob([text]).stream(), text]) {
  const reply = await fetch(url, { method: "POST", body, duplex: "half" });
  console.log(await reply.text());
}
