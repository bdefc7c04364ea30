// Calls to the server, with the token of the page's own address.
"use strict";

const token = new URLSearchParams(location.search).get("token");

// A forgotten page must not keep sending its token to a port that someone else may take.
const MOST_SILENCES = 60;
let silences = 0;

async function respond(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const sent = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  if (silences >= MOST_SILENCES) throw new TypeError("The server has stopped. Reload when it is back.");
  const response = await fetch(path, { headers, ...sent }).catch(() => {
    silences += 1;
    throw new TypeError("The server does not answer.");
  });
  silences = 0;
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw new Error(answer.detail ?? `the server failed (${response.status}); see its output`);
}

const call = async (path, body) => (await respond(path, body)).json();

async function download(path, body, name) {
  const href = URL.createObjectURL(await (await respond(path, body)).blob());
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function complain(error) {
  byId("problem").hidden = !error;
  byId("problem").textContent = error?.message ?? "";
}

// Run one at a time. Calls made meanwhile become a single further run, on the latest state.
function serial(work) {
  let running = null;
  let again = false;
  const loop = async () => {
    do {
      again = false;
      await work().catch((error) => again || complain(error));
    } while (again);
    running = null;
  };
  return () => {
    again = true;
    return (running ??= loop());
  };
}

// A handler for something that the user does, which clears the last complaint.
const acting = (work) => (...given) => {
  complain(null);
  return Promise.resolve(work(...given)).catch(complain);
};
