use super::*;

#[test]
fn everything_stored_survives_a_restart() {
    let (mut bank, mut telco) = pair();
    telco.grant("bank");
    let id = bank.submit(job(&["telco"], TRAINING));
    bank.wait_for(&id, "succeeded");
    for (site, table) in [(&mut bank, "customers"), (&mut telco, "usage")] {
        let paths = [
            "/peers".to_owned(),
            "/grants".to_owned(),
            format!("/tables/{table}"),
            format!("/jobs/{id}"),
            format!("/jobs/{id}/logs"),
            format!("/jobs/{id}/outputs/psi"),
            format!("/models/{id}/export"),
        ];
        let read = |site: &Site| {
            let answers = paths.iter().map(|path| site.get(path));
            answers.inspect(|a| assert_eq!(a.status, 200)).map(|a| a.text).collect::<Vec<_>>()
        };
        site.wait_until_idle();
        let before = read(site);
        site.start();
        assert_eq!(read(site), before);
    }
    introduce(&bank, &telco);
    let scoring = bank.submit(format!("{}model: {id}", parties(&["telco"])));
    assert_eq!(bank.wait_for(&scoring, "succeeded")["rows"], 50);
}

#[test]
fn a_waiting_job_goes_on_waiting_and_consent_finds_a_guest_that_was_away() {
    let (mut bank, mut telco) = pair();
    let id = bank.submit(job(&["telco"], PSI));
    bank.stop();
    telco.start();
    assert_eq!(telco.job(&id)["waiting_for"], json!(["telco"]));
    telco.post(&format!("/jobs/{id}/approve"), "").expect(200);
    telco.start();
    says(&telco.job(&id)["reason"], "waiting for bank to start");
    bank.start();
    assert_eq!(bank.job(&id)["status"], "waiting");
    introduce(&bank, &telco);
    bank.wait_for(&id, "succeeded");
}

#[test]
fn a_cancel_finds_a_host_that_was_away() {
    let (bank, mut telco) = pair();
    let id = bank.submit(job(&["telco"], PSI));
    telco.stop();
    bank.post(&format!("/jobs/{id}/cancel"), "").expect(200);
    telco.start();
    bank.pin(&telco);
    telco.wait_for(&id, "cancelled");
}

#[test]
fn a_host_that_is_gone_when_the_job_starts_fails_it_in_bounded_time() {
    let (mut bank, mut telco) = pair();
    bank.edit_config("peer_timeout_seconds = 60", "peer_timeout_seconds = 1");
    bank.start();
    telco.pin(&bank);
    let shop = host_of(&bank, "shop");
    telco.grant("bank");
    let id = bank.submit(job(&["telco", "shop"], PSI));
    telco.stop();
    shop.grant("bank");
    for site in [&bank, &shop] {
        says(&site.wait_for(&id, "failed")["reason"], "was silent");
        site.wait_until_idle();
    }
}
