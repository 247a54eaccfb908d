// Keeps a private key that was pasted by mistake from being sent.
export default function (text) {
  text.addEventListener("input", () => {
    const isPrivate = /PRIVATE KEY|PuTTY-User-Key-File/.test(text.value);
    text.setCustomValidity(isPrivate ? "That is a private key. Never share it. Paste the file that ends in .pub." : "");
  });
}
