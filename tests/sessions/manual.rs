//! The manual inside the binary.

use serde_json::json;

use super::{chat, in_repository};
use crate::support::{Reply, World, assert_contains};

#[test]
fn qi_docs_prints_every_page_of_the_manual() {
    let world = World::new();
    let pages = qi::internal::files::children(&in_repository("docs"));
    for page in
        pages.iter().filter(|page| page.extension().is_some_and(|extension| extension == "md"))
    {
        let printed = world.run(&["docs", page.file_stem().unwrap().to_str().unwrap()]).ok().stdout;
        assert_eq!(printed.trim_end(), world.read(page).trim_end());
    }
    assert_contains(&world.run(&["docs", "sesions"]).exits(2).stderr, "Did you mean `sessions`?");
}

#[test]
fn the_model_is_told_of_the_manual_and_can_follow_its_links() {
    let world = World::new();
    let paths =
        ["skills", "skills.md#prompt-templates", "nope"].map(|page| format!("qi://docs/{page}"));
    world.provider.play([paths
        .iter()
        .fold(Reply::default(), |reply, path| reply.and_call("read", json!({"path": path})))]);
    let request = chat(&world, &[], "How do skills work?", "ok");
    assert_eq!(request.system().lines().filter(|line| line.contains("qi://docs/")).count(), 1);
    let results = request.texts("tool");
    assert!(results[0].starts_with("# Skills") && results[1] == results[0], "{results:?}");
    assert_contains(results[2], "compaction, ");
}
