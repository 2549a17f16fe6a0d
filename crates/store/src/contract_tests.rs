//! What every journal and every blob store must do.

use sekisho_protocol::{Digest, RunId};
use sekisho_test_servers::{Postgres, S3};

use crate::*;

const RUN: RunId = RunId([0xab; 6]);

fn append(first_seq: u64, messages: &[&str]) -> Append {
    Append {
        first_seq,
        messages: messages.iter().map(|&m| m.into()).collect(),
        ..Append::default()
    }
}

fn create(journal: &mut dyn Journal, id: RunId, key: Option<&str>) -> Result<Owner, JournalError> {
    let first = Append { summary: Some(id.to_string()), ..append(1, &["start"]) };
    journal.create(NewRun { id, workflow: "w", key }, &first)
}

fn an_append_names_its_place_and_its_owner(journal: &mut dyn Journal) {
    let first = create(journal, RUN, None).unwrap();
    journal.append(first, &append(2, &["a", "b"])).unwrap();
    let recording =
        |seq| Append { records: vec![("k".into(), Some("v".into()))], ..append(seq, &["c"]) };

    for wrong_place in [3, 5] {
        assert!(matches!(
            journal.append(first, &recording(wrong_place)),
            Err(JournalError::Superseded(_))
        ));
    }
    let second = journal.take_over(RUN).unwrap();
    assert!(matches!(journal.append(first, &recording(4)), Err(JournalError::Superseded(_))));
    assert_eq!(journal.record("k").unwrap(), None);

    journal.append(second, &recording(4)).unwrap();
    assert_eq!(journal.read(RUN, 0, 10).unwrap(), ["start", "a", "b", "c"]);
    assert_eq!(journal.read(RUN, 1, 2).unwrap(), ["a", "b"]);
    assert_eq!(journal.records("k").unwrap(), [("k".into(), "v".into())]);
}

fn a_key_names_one_run_even_after_its_removal(journal: &mut dyn Journal) {
    create(journal, RUN, Some("monday")).unwrap();
    create(journal, RunId([1; 6]), None).unwrap();
    journal.remove(RUN, Some("gone")).unwrap();

    assert!(create(journal, RunId([2; 6]), Some("monday")).is_err());
    assert_eq!(journal.runs(RunFilter::default()).unwrap(), ["010101010101", "gone"]);
    assert_eq!(
        journal.runs(RunFilter { id_prefix: Some("ab"), ..RunFilter::default() }).unwrap(),
        ["gone"]
    );
    assert!(journal.read(RUN, 0, 10).unwrap().is_empty());
    let with_nul = RunFilter { key: Some("monday\0"), ..RunFilter::default() };
    assert!(journal.runs(with_nul).unwrap().is_empty());
}

fn the_first_letter_on_a_topic_wins(journal: &mut dyn Journal) {
    assert!(journal.post(RUN, "7", "yes").unwrap());
    assert!(!journal.post(RUN, "7", "no").unwrap());
    assert!(journal.post(RUN, "3", "later").unwrap());

    assert_eq!(journal.letters(RUN, 0).unwrap(), ["yes", "later"]);
    assert_eq!(journal.letters(RUN, 1).unwrap(), ["later"]);
}

fn records_are_set_deleted_and_found_by_prefix(journal: &mut dyn Journal) {
    let owner = create(journal, RUN, None).unwrap();
    let changes =
        [("a/1", Some("old")), ("a/1", Some("新")), ("a/2", Some("")), ("a_3", Some("x"))];
    let changes = changes.into_iter().chain([("a/2", None)]);
    let records = changes.map(|(key, value)| (key.into(), value.map(Into::into))).collect();
    journal.append(owner, &Append { records, ..append(2, &["m"]) }).unwrap();

    assert_eq!(journal.records("a/").unwrap(), [("a/1".into(), "新".into())]);
    assert_eq!(journal.record_once("a_3", "y").unwrap(), "x");
    journal.forget(&["a_3".into()]).unwrap();
    assert_eq!(journal.record_once("a_3", "y").unwrap(), "y");
}

const JOURNAL_CONTRACT: &[fn(&mut dyn Journal)] = &[
    an_append_names_its_place_and_its_owner,
    a_key_names_one_run_even_after_its_removal,
    the_first_letter_on_a_topic_wins,
    records_are_set_deleted_and_found_by_prefix,
];

fn a_blob_of_any_size_comes_back_as_it_was(blobs: &dyn Blobs) {
    for size in [0, 8 << 20, (17 << 20) + 1] {
        let content: Vec<_> = (0..251).cycle().take(size).collect();
        let stored = blobs.put(&mut &content[..]).unwrap();
        assert_eq!(stored, StoredBlob { digest: Digest::of(&content), size: size as u64 });

        let mut copy = Vec::new();
        blobs.copy(stored.digest, &mut copy).unwrap();
        assert!(copy == content);
    }
}

fn a_blob_is_named_by_its_content(blobs: &dyn Blobs) {
    let stored = blobs.put(&mut &b"hello"[..]).unwrap();
    assert_eq!(stored, StoredBlob { digest: Digest::of("hello"), size: 5 });
    assert_eq!(blobs.list().unwrap(), [stored]);

    let mut content = Vec::new();
    blobs.copy(stored.digest, &mut content).unwrap();
    assert_eq!(content, b"hello");
    assert_eq!(blobs.read(stored.digest, 1..4).unwrap(), b"ell");

    blobs.remove(stored.digest).unwrap();
    assert!(matches!(blobs.copy(stored.digest, &mut content), Err(BlobError::Damaged { .. })));
    assert!(matches!(blobs.read(stored.digest, 1..4), Err(BlobError::Damaged { .. })));
}

#[test]
fn sqlite_keeps_the_contract() {
    for promise in JOURNAL_CONTRACT {
        let folder = tempfile::tempdir().unwrap();
        promise(&mut SqliteJournal::open(&folder.path().join("journal.db")).unwrap());
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_keeps_the_contract() {
    let postgres = Postgres::start();
    let term = std::time::Duration::from_secs(60);
    for promise in JOURNAL_CONTRACT {
        promise(&mut Cluster::open_apart(&postgres.url(), None, term).unwrap());
    }
}

const BLOBS_CONTRACT: &[fn(&dyn Blobs)] =
    &[a_blob_is_named_by_its_content, a_blob_of_any_size_comes_back_as_it_was];

#[test]
#[ignore = "needs an S3 server"]
fn s3_keeps_the_contract() {
    let s3 = S3::start();
    for (index, promise) in BLOBS_CONTRACT.iter().enumerate() {
        let place = format!("bucket/some files/{index}");
        promise(&S3Blobs::open(&place, s3.variables(), std::env::temp_dir()).unwrap());
    }
}

#[test]
fn a_folder_keeps_the_contract() {
    for promise in BLOBS_CONTRACT {
        let folder = tempfile::tempdir().unwrap();
        promise(&FolderBlobs::new(folder.path().to_owned()));
    }
}
