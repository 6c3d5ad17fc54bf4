"""The refusals that a caller of the TypeScript client can choose to pass over."""


def test_no_arm_ok_and_missing_ok(node, service, fresh_id):
    service.http.post("/experiments", json={"id": fresh_id, "arms": ["a", "b"]}).raise_for_status()
    code = """
        const polyarm = new Client(url, { selectTimeout: 60000, timeout: 60000 });
        const calls = [
            polyarm.select(id, { eligible: [], fallback: "b" }),
            polyarm.select(id, { eligible: [], fallback: "b", noArmOk: true }).then(({ arm }) => arm),
            polyarm.rank(id, 1, { eligible: [], fallback: ["b"], noArmOk: true }).then(([{ arm }]) => arm),
            polyarm.select(id, { eligible: ["typo"], fallback: "b", noArmOk: true }),
            polyarm.reward(id, 1, { key: "ann" }),
            polyarm.reward(id, 1, { key: "ann", missingOk: true }),
            polyarm.reward(`${id}-typo`, 1, { key: "ann", missingOk: true }),
        ];
        return Promise.all(calls.map((call) => call.catch((error) => error.code)));"""
    outcomes = node(code, url=service.url, id=fresh_id)
    assert outcomes[:4] == ["no_eligible_arm", "b", "b", "unknown_arm"]
    assert outcomes[4:] == ["decision_not_found", None, "experiment_not_found"]
