// A waiting job's consent text and job file, with the buttons that approve or reject it.

import { get, path, post } from "../app/api.js";
import { action, askReason, failure, outlet } from "../app/controls.js";
import { refreshJobs } from "../app/jobs.js";
import { may } from "../app/session.js";
import { consentText } from "../results/consent.js";
import { yaml } from "../results/definition.js";
import { fill, h } from "../ui/dom.js";

/** `decided` is told `approved` or `rejected`. */
export function decision({ id }, signal, decided = () => {}) {
  const [body, output] = [h("div.stack", h("p.muted", "Loading…")), outlet()];
  const decide = async (verb, query, outcome) => {
    await post(path`/jobs/${id}/${verb}`, { query });
    decided(outcome);
    await refreshJobs();
  };
  const approve = async (digest) => {
    try {
      await decide("approve", { digest }, "approved");
    } catch (error) {
      if (error.status !== 409 || (await load()) === digest) throw error;
      throw new Error(
        "what the job reads has changed since the text was shown; read it again above",
      );
    }
  };
  const reject = () =>
    askReason({
      title: "Reject this job?",
      verb: "Reject the job",
      work: (reason) => decide("reject", { reason }, "rejected"),
    });

  // The text and the button are drawn together, so the digest that is sent is that of the text shown.
  async function load() {
    const consent = await get(path`/jobs/${id}/consent`, { signal });
    const { definition } = await get(path`/jobs/${id}`, { signal });
    const buttons = may("POST /jobs/{id}/approve")
      ? [
          action("Approve", output, () => approve(consent.digest), "primary"),
          action("Reject", output, reject),
        ]
      : h("p.muted", "Only an approver or an admin can decide.");
    const file = h("div.job-file", h("h4", "Job file"), h("pre", yaml(definition)));
    fill(body, h("div.decision", consentText(consent), file), output, h("div.actions", buttons));
    return consent.digest;
  }
  load().catch((error) => fill(body, failure("The consent text cannot be shown", error)));
  return body;
}
