// Keeps the token for this tab, or for this browser. It is never put in a URL or a cookie.

const KEY = `greywatch.token ${location.pathname}`; // one host may proxy several services

export const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

export function keepToken(value, lasting) {
  forgetToken();
  (lasting ? localStorage : sessionStorage).setItem(KEY, value);
}

export function forgetToken() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}
