//! A broker of one partition that mistreats one batch on purpose.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use corelane_protocol::batch::Batch;
use corelane_protocol::messages::{
    api_versions::*, create_topics::*, delete_topics::*, fetch::*, init_producer_id::*,
    list_offsets::*, metadata::*, produce::*,
};
use corelane_protocol::{ApiKey, Encoder, Offset, Records, Request, RequestHeader, frame};

const MISTREATED_BATCH: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    Lose,
    Duplicate,
    Reorder,
    Corrupt,
    /// Closes the connection instead of storing the batch.
    HangUp,
}

struct Broker {
    port: u16,
    fault: Fault,
    received: usize,
    /// Of one record each, so a batch's index is its offset.
    log: Vec<Batch>,
}

/// Returns the address. The broker's threads end with the test process.
pub fn start(fault: Fault) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let broker = Broker { port: address.port(), fault, received: 0, log: Vec::new() };
    let broker = Arc::new(Mutex::new(broker));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let broker = Arc::clone(&broker);
            std::thread::spawn(move || serve(stream, &broker));
        }
    });
    address.to_string()
}

fn serve(mut stream: TcpStream, broker: &Mutex<Broker>) -> Option<()> {
    stream.set_nodelay(true).unwrap();
    loop {
        let mut size = [0; 4];
        stream.read_exact(&mut size).ok()?;
        let mut request = vec![0; u32::from_be_bytes(size) as usize];
        stream.read_exact(&mut request).ok()?;
        let reply = broker.lock().unwrap().answer(request.into())?;
        stream.write_all(&reply).ok()?;
    }
}

fn reply<R: Request>(
    (header, body): (RequestHeader, Bytes),
    handle: impl FnOnce(R) -> Option<R::Response>,
) -> Option<Bytes> {
    let response = handle(R::decode(body, header.api_version).unwrap())?;
    let mut out = Encoder::new();
    frame::encode_response::<R>(&mut out, header.correlation_id, header.api_version, &response);
    Some(out.take().0)
}

impl Broker {
    fn answer(&mut self, request: Bytes) -> Option<Bytes> {
        let call = RequestHeader::decode(request).unwrap();
        match call.0.api_key {
            ApiKey::API_VERSIONS => reply(call, |_: ApiVersionsRequest| Some(old_versions())),
            ApiKey::METADATA => reply(call, |_: MetadataRequest| Some(self.metadata())),
            ApiKey::CREATE_TOPICS => {
                self.log.clear();
                reply(call, |_: CreateTopicsRequest| Some(Default::default()))
            }
            ApiKey::DELETE_TOPICS => reply(call, |_: DeleteTopicsRequest| Some(Default::default())),
            ApiKey::INIT_PRODUCER_ID => {
                reply(call, |_: InitProducerIdRequest| Some(Default::default()))
            }
            ApiKey::LIST_OFFSETS => reply(call, |_: ListOffsetsRequest| Some(self.end_offset())),
            ApiKey::PRODUCE => reply(call, |request| self.produce(request)),
            ApiKey::FETCH => reply(call, |request| Some(self.fetch(request))),
            other => panic!("unexpected {other:?}"),
        }
    }

    fn metadata(&self) -> MetadataResponse {
        let (host, port) = ("127.0.0.1".into(), self.port.into());
        let partitions =
            vec![MetadataResponsePartition { isr_nodes: vec![0], ..Default::default() }];
        MetadataResponse {
            brokers: vec![MetadataResponseBroker { host, port, ..Default::default() }],
            topics: vec![MetadataResponseTopic {
                name: Some("".into()),
                partitions,
                ..Default::default()
            }],
            ..Default::default()
        }
    }

    fn end_offset(&self) -> ListOffsetsResponse {
        let end =
            ListOffsetsPartitionResponse { offset: self.log.len() as i64, ..Default::default() };
        let topic = ListOffsetsTopicResponse { partitions: vec![end], ..Default::default() };
        ListOffsetsResponse { topics: vec![topic], ..Default::default() }
    }

    fn produce(&mut self, mut request: ProduceRequest) -> Option<ProduceResponse> {
        let records = request.topic_data[0].partition_data[0].records.take();
        let mut batch = Batch::parse(records.unwrap()).unwrap();
        self.received += 1;
        match if self.received == MISTREATED_BATCH { self.fault } else { Fault::None } {
            Fault::None => self.log.push(batch),
            Fault::Lose => {}
            Fault::Duplicate => self.log.extend([batch.clone(), batch]),
            Fault::Reorder => self.log.insert(0, batch),
            Fault::Corrupt => {
                batch.header.crc ^= 1;
                self.log.push(batch);
            }
            Fault::HangUp => return None,
        }
        let partition_responses = vec![PartitionProduceResponse::default()];
        let topic = TopicProduceResponse { partition_responses, ..Default::default() };
        Some(ProduceResponse { responses: vec![topic], ..Default::default() })
    }

    fn fetch(&self, request: FetchRequest) -> FetchResponse {
        let from = request.topics[0].partitions[0].fetch_offset as usize;
        let stamped = |(offset, batch): (i64, &Batch)| {
            let mut batch = batch.clone();
            batch.header.base_offset = Offset(offset);
            batch.to_bytes()
        };
        let records = Records::Inline((0..).zip(&self.log).skip(from).flat_map(stamped).collect());
        let partitions = vec![PartitionData { records, ..Default::default() }];
        let topic = FetchableTopicResponse { partitions, ..Default::default() };
        FetchResponse { responses: vec![topic], ..Default::default() }
    }
}

/// Version 4 at most of everything, so that the benchmark has to step down.
fn old_versions() -> ApiVersionsResponse {
    let api = |api_key| ApiVersion { api_key, min_version: 0, max_version: 4 };
    ApiVersionsResponse { api_keys: (0..30).map(api).collect(), ..Default::default() }
}
