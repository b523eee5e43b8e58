//! Grants, approval, rejection and cancellation.

use super::*;

#[test]
fn a_job_runs_under_a_grant() {
    let (bank, telco) = pair();
    telco.grant("bank");
    let submitted = bank.post("/jobs", job(&["telco"], PSI)).expect(201);
    assert_eq!(submitted["waiting_for"], json!([]));
    let id = submitted["id"].as_str().unwrap();
    assert_eq!(bank.wait_for(id, "succeeded")["rows"], 50);
    assert_eq!(telco.job(id)["status"], "succeeded");
    let ids = bank.get(&format!("/jobs/{id}/outputs/psi")).text;
    assert_eq!(ids.lines().take(2).collect::<Vec<_>>(), ["id", "c10"]);
    assert_eq!(ids.lines().count(), 51);
    bank.get(&format!("/jobs/{id}/outputs/other")).fails(404, "[psi]");
    bank.post(&format!("/jobs/{id}/cancel"), "").fails(409, "has succeeded");
}

#[test]
fn a_job_waits_on_all_parties_until_every_host_consents() {
    let (bank, telco) = pair();
    let shop = host_of(&bank, "shop");
    let id = bank.submit(job(&["telco", "shop"], PSI));
    assert_eq!(bank.job(&id)["waiting_for"], json!(["telco", "shop"]));
    says(&telco.job(&id)["reason"], "bank asks to read table \"usage\"");
    bank.post(&format!("/jobs/{id}/approve"), "").fails(409, "only a host");
    bank.get(&format!("/jobs/{id}/outputs/psi")).expect(409);

    telco.post(&format!("/jobs/{id}/approve"), "").expect(200);
    for site in [&bank, &telco, &shop] {
        let job = site.wait_until(&id, |job| job["waiting_for"] == json!(["shop"]));
        assert_eq!(job["status"], "waiting");
        says(
            &job["reason"],
            &format!("of shop, where an operator can run `cofit job approve {id}`"),
        );
    }
    shop.grant("bank");
    for site in [&bank, &telco, &shop] {
        site.wait_for(&id, "succeeded");
    }
}

#[test]
fn a_grant_covers_one_table_and_one_guest() {
    let (bank, telco) = pair();
    let _shop = host_of(&telco, "shop");
    telco.put("/tables/other", usage(0..5)).expect(201);
    telco.post("/grants", json!({"table": "other", "to": "bank"})).expect(201);
    telco.grant("shop");
    let id = bank.submit(job(&["telco"], PSI));
    assert_eq!(bank.job(&id)["waiting_for"], json!(["telco"]));
    telco.post("/grants", json!({"table": "usage", "to": "bnak"})).fails(422, "not a known peer");
    telco.post("/grants", json!({"table": "usgae", "to": "bank"})).fails(422, "no table");
}

#[test]
fn a_removed_grant_no_longer_counts_for_a_waiting_job() {
    let (bank, telco) = pair();
    let shop = host_of(&bank, "shop");
    telco.grant("bank");
    let id = bank.submit(job(&["telco", "shop"], PSI));
    assert_eq!(bank.job(&id)["waiting_for"], json!(["shop"]));
    telco.delete("/grants/usage/bank").expect(204);
    telco.delete("/grants/usage/bank").expect(404);
    bank.wait_until(&id, |job| job["waiting_for"] == json!(["telco", "shop"]));
    shop.grant("bank");
    bank.wait_until(&id, |job| job["waiting_for"] == json!(["telco"]));
}

#[test]
fn a_rejection_reaches_all_parties() {
    let (bank, telco) = pair();
    let shop = host_of(&bank, "shop");
    let id = bank.submit(job(&["telco", "shop"], PSI));
    telco.post(&format!("/jobs/{id}/reject?reason=not%1B+agreed"), "").expect(200);
    for site in [&bank, &shop] {
        let reason = &site.wait_for(&id, "failed")["reason"];
        says(reason, "telco: an operator rejected the job: not  agreed");
    }
    telco.post(&format!("/jobs/{id}/approve"), "").fails(409, "has failed");
}

#[test]
fn a_waiting_job_can_be_cancelled() {
    let (bank, telco) = pair();
    let id = bank.submit(job(&["telco"], PSI));
    assert_eq!(bank.post(&format!("/jobs/{id}/cancel"), "").expect(200)["status"], "cancelled");
    says(&telco.wait_for(&id, "cancelled")["reason"], "bank: an operator cancelled");
    telco.grant("bank");
    assert_eq!(telco.job(&id)["started"], Value::Null);
}

#[test]
fn a_cancel_on_any_party_stops_the_work_on_all() {
    let (bank, telco) = pair();
    let shop = host_of(&bank, "shop");
    telco.grant("bank");
    shop.grant("bank");
    for canceller in [&bank, &shop] {
        let id = bank.submit(job(&["telco", "shop"], ENDLESS));
        canceller.wait_for_training(&id);
        canceller.post(&format!("/jobs/{id}/cancel"), "").expect(200);
        for site in [&bank, &telco, &shop] {
            assert_eq!(site.wait_for(&id, "cancelled")["model"], Value::Null);
            site.wait_until_idle();
        }
        assert_eq!(canceller.job(&id)["steps"][1]["state"], "stopped");
    }
}

#[test]
fn removing_a_peer_removes_its_grants_and_ends_its_jobs() {
    let (bank, telco) = pair();
    telco.put("/tables/other", usage(0..5)).expect(201);
    telco.post("/grants", json!({"table": "other", "to": "bank"})).expect(201);
    let id = bank.submit(job(&["telco"], PSI));
    telco.delete("/peers/bank").expect(204);
    assert_eq!(telco.get("/grants").expect(200)["grants"], json!([]));
    says(&bank.wait_for(&id, "cancelled")["reason"], "removed the peer");
    bank.post("/jobs", job(&["telco"], PSI)).fails(422, "does not know");
}
