// Polyarm's client. 'make client' builds this file from clients/typescript.
class f extends Error{name="PolyarmError"}class k extends f{constructor(n,t,i){super(`${i} (${n} ${t})`);this.
status=n;this.code=t;this.detail=i}status;code;detail;name="ApiError"}class P extends f{name="UnreachableError"}
const O=20,D=1e3,R=429,C=[R,502,503,504],I=/^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/,S=/^\s*(undefined|null|None|nil|NaN|\[object Object\])?\s*$/;
class q{#e;#t;#r;#i;#s;constructor(e,{apiKey:n,publicKey:t,selectTimeout:i=1e3,timeout:s=1e4}={}){const o=v(e);
if(!/^https?:\/\/[^/@]+\/[^?#]*$/.test(o))throw new f("the service's URL must look like http://127.0.0.1:8000,\
 with no password or query");if(n&&!/^\s*[ -~]+\s*$/.test(n))throw new f("the API key must be one line of ASCI\
I text");this.#e=o.replace(/\/+$/,""),this.#t=t?`?public_key=${encodeURIComponent(t)}`:"",this.#r=n?{authorization:`\
Bearer ${n.trim()}`,"content-type":"application/json"}:{},this.#i=i,this.#s=s}async select(e,{fallback:n,...t}={}){
try{return $(t,await this.#o(e,"select",t,"arm"))}catch(i){return _(x(e,n,i))}}async rank(e,n,{fallback:t,...i}={}){
try{return(await this.#o(e,"rank",{...i,count:n},"decisions")).decisions.map(o=>$(i,o))}catch(s){return x(e,t,
s).slice(0,n).map((l,m)=>({..._(l),position:m+1}))}}async reward(e,n,t){const{arm:i,payload:s,probability:o,repeated:l,
position:m,timeout:y,...a}=t;if(a.decision_id===null&&a.key===void 0)return null;const d={...a,arm:a.decision_id?
void 0:i,reward:n},b=(a.decision_id??a.event??null)!==null,u={body:d,repeatable:b,timeout:y,keepalive:!0};return this.#n(
`${T(e)}/reward`,"duplicate",u)}async alias(e,n,{timeout:t}={}){const i={body:{key:e,as:n},repeatable:!0,timeout:t};
return(await this.#n("/alias","decisions",i)).decisions}#o(e,n,t,i){const{timeout:s=this.#i,...o}=t;o.key??=`r\
equest-${E()}${E()}`;const l=!S.test(String(o.key));return this.#n(`${T(e)}/${n}`,i,{body:o,repeatable:l,timeout:s})}async#n(e,n,t){
const{repeatable:i,timeout:s=this.#s,keepalive:o=!1}=t,l=this.#e+e+this.#t,m={method:"POST",headers:this.#r,body:JSON.
stringify(t.body),keepalive:o},y=performance.now()+s;let a=`no answer within ${s} ms`,d=!1;for(let u=O;;u=Math.
min(2*u,D)){const p=await U(l,m,y-performance.now());if("status"in p){const{status:c,reply:g}=p;if(c===200&&n in
g)return g;const{code:N="unexpected_reply",detail:A="the reply is not one of Polyarm's"}=g,w=new k(c,N,A);if(!C.
includes(c))throw w;a=w.message,d||=c!==R}else a=p.failure??a,d||=!I.test(p.failure??"");const h=u*(1+Math.random())/
2;if(d&&!i||!(performance.now()+h<y))break;await new Promise(c=>setTimeout(c,h))}const b=d?"; the request may \
have been applied":"";throw new P(`cannot reach the service at ${this.#e}: ${a}${b}`)}}async function U(r,e,n){
const t=new AbortController,i=setTimeout(()=>t.abort(),Math.min(n,2**31-1));try{const s=await fetch(r,{...e,signal:t.
signal});return{status:s.status,reply:L(await s.text())}}catch(s){const{message:o,cause:l}=s;return{failure:t.
signal.aborted?null:l?.code??o}}finally{clearTimeout(i)}}function v(r){try{return new URL(r,r.startsWith("/")?
location.href:void 0).href}catch{return""}}function L(r){try{return Object(JSON.parse(r))}catch{return{}}}function T(r){
if(!/^[A-Za-z0-9][\w.-]*$/.test(r))throw new k(404,"experiment_not_found",`"${r}" is not an experiment's id`);
return`/experiments/${r}`}function E(){return Math.random().toString(36).slice(2)}function $(r,e){return(r.key??
null)===null?{...e,repeated:!1}:e}function x(r,e,n){if(e===void 0||!(n instanceof P))throw n;return console.warn(
`Polyarm: "${r}" falls back to "${e}": ${n.message}`),e}function _(r){return{decision_id:null,arm:r,payload:null,
probability:null,repeated:!1}}export{k as ApiError,q as Client,f as PolyarmError,P as UnreachableError};
